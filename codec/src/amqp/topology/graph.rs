//! Exchanges and queues, the bindings between them, and what goes with each when it is deleted.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use bstr::{BStr, BString};

use crate::amqp::{Method, Table, TableBuf, Value, exchange, queue};

/// Stands for a resource, a binding or a consumer. Ids rise, so they keep the order of creation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Exchange,
    Queue,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    last_id: Id,
    resources: BTreeMap<Id, Resource>,
    names: BTreeMap<(Kind, BString), Id>,
    bindings: BTreeMap<Id, Binding>,
    binding_ids: BTreeMap<Binding, Id>,
}

/// An exchange or a queue.
#[derive(Clone, Debug)]
pub(super) struct Resource {
    pub(super) kind: Kind,
    /// It is empty for a queue whose name the broker generated and did not report.
    pub(super) name: BString,
    /// The name that the application knows, if a replay has replaced it since.
    former_name: Option<BString>,
    /// `None` if another client declared it. It is then kept only while something refers to it.
    declaration: Option<Declaration>,
    pub(super) outgoing: BTreeSet<Id>,
    incoming: BTreeSet<Id>,
    consumers: BTreeSet<Id>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Declaration {
    exchange_type: BString,
    is_server_named: bool,
    durable: bool,
    exclusive: bool,
    auto_delete: bool,
    internal: bool,
    arguments: TableBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Binding {
    pub(super) source: Id,
    pub(super) destination: Id,
    /// `None` stands for the name of the destination, so that it follows a server-named queue.
    key: Option<BString>,
    arguments: Vec<u8>,
}

impl Graph {
    pub(super) fn get(&self, id: Id) -> Option<&Resource> {
        self.resources.get(&id)
    }

    pub(super) fn resource(&self, id: Id) -> &Resource {
        &self.resources[&id]
    }

    pub(super) fn binding(&self, id: Id) -> &Binding {
        &self.bindings[&id]
    }

    /// The resources of this kind that were declared here.
    pub(super) fn declared(&self, kind: Kind) -> impl Iterator<Item = Id> + '_ {
        let is_wanted = move |found: &Resource| found.kind == kind && found.declaration.is_some();
        self.resources.iter().filter(move |(_, found)| is_wanted(found)).map(|(id, _)| *id)
    }

    pub(super) fn bindings(&self) -> impl Iterator<Item = Id> + '_ {
        self.bindings.keys().copied()
    }

    pub(super) fn find(&self, kind: Kind, name: &BStr) -> Option<Id> {
        self.names.get(&(kind, stored_name(name))).copied()
    }

    /// Finds or adds a resource. The caller must then declare it or refer to it.
    pub(super) fn find_or_add(&mut self, kind: Kind, name: &BStr) -> Id {
        self.find(kind, name).unwrap_or_else(|| {
            let id = self.add(kind);
            self.rename(id, name);
            id
        })
    }

    pub(super) fn declare(&mut self, id: Id, mut declaration: Declaration) {
        if let Some(resource) = self.resources.get_mut(&id) {
            // Only the broker can create a queue with a name that it made up.
            declaration.is_server_named |= resource.is_server_named();
            resource.declaration = Some(declaration);
        }
    }

    /// Sets the name of a resource, and returns the one that it had.
    pub(super) fn rename(&mut self, id: Id, name: &BStr) -> BString {
        let Some(resource) = self.resources.get_mut(&id) else { return BString::default() };
        let (kind, old) =
            (resource.kind, core::mem::replace(&mut resource.name, stored_name(name)));
        self.release_name(id, kind, old.clone());
        self.names.insert((kind, stored_name(name)), id);
        old
    }

    /// Like `rename`, and keeps the old name for `take_renamed`.
    pub(super) fn replace_queue(&mut self, id: Id, name: &BStr) -> BString {
        let old = self.rename(id, name);
        if let Some(queue) = self.resources.get_mut(&id) {
            queue.former_name.get_or_insert_with(|| old.clone());
        }
        old
    }

    /// The old and new name of each queue that has been replaced since the last call.
    pub(super) fn take_renamed(&mut self) -> impl Iterator<Item = (BString, BString)> {
        let resources = self.resources.values_mut();
        resources.filter_map(|queue| Some((queue.former_name.take()?, queue.name.clone())))
    }

    pub(super) fn bind(&mut self, binding: Binding) {
        if self.binding_ids.contains_key(&binding) {
            return;
        }
        let id = self.next_id();
        self.change(binding.source, |source| source.outgoing.insert(id));
        self.change(binding.destination, |destination| destination.incoming.insert(id));
        self.binding_ids.insert(binding.clone(), id);
        self.bindings.insert(id, binding);
    }

    pub(super) fn unbind(&mut self, binding: &Binding) {
        if let Some(&id) = self.binding_ids.get(binding) {
            let mut to_delete = Vec::new();
            self.remove_binding(id, &mut to_delete);
            self.delete_all(to_delete);
        }
    }

    pub(super) fn add_consumer(&mut self, queue: Id) -> Id {
        let id = self.next_id();
        self.change(queue, |queue| queue.consumers.insert(id));
        id
    }

    pub(super) fn remove_consumer(&mut self, queue: Id, consumer: Id) {
        let Some(resource) = self.resources.get_mut(&queue) else { return };
        resource.consumers.remove(&consumer);
        // An auto-delete queue goes with its last consumer (spec/amqp.md, "Declarations").
        if (resource.consumers.is_empty() && resource.is_auto_delete()) || resource.is_idle() {
            self.delete(queue);
        }
    }

    /// Deletes a resource, and returns the consumers that it had.
    pub(super) fn delete(&mut self, id: Id) -> BTreeSet<Id> {
        let consumers = self.resources.get_mut(&id).map(|r| core::mem::take(&mut r.consumers));
        self.delete_all(alloc::vec![id]);
        consumers.unwrap_or_default()
    }

    /// Deletes resources that have no consumers, and those that go with them. A chain of
    /// auto-delete exchanges can be of any length, so this does not recurse.
    fn delete_all(&mut self, mut to_delete: Vec<Id>) {
        while let Some(id) = to_delete.pop() {
            let Some(resource) = self.resources.remove(&id) else { continue };
            self.release_name(id, resource.kind, resource.name);
            for binding in resource.outgoing.into_iter().chain(resource.incoming) {
                self.remove_binding(binding, &mut to_delete);
            }
        }
    }

    /// Removes a binding, and adds to `to_delete` each of its ends that goes with it.
    fn remove_binding(&mut self, id: Id, to_delete: &mut Vec<Id>) {
        let Some(binding) = self.bindings.remove(&id) else { return };
        self.binding_ids.remove(&binding);
        if let Some(source) = self.resources.get_mut(&binding.source) {
            source.outgoing.remove(&id);
            // An auto-delete exchange goes with the last binding that it is the source of
            // (spec/amqp.md, "Declarations").
            if (source.outgoing.is_empty() && source.is_auto_delete()) || source.is_idle() {
                to_delete.push(binding.source);
            }
        }
        if let Some(destination) = self.resources.get_mut(&binding.destination) {
            destination.incoming.remove(&id);
            to_delete.extend(destination.is_idle().then_some(binding.destination));
        }
    }

    pub(super) fn add(&mut self, kind: Kind) -> Id {
        let id = self.next_id();
        let [outgoing, incoming, consumers] = Default::default();
        let (name, former_name, declaration) = Default::default();
        let resource =
            Resource { kind, name, former_name, declaration, outgoing, incoming, consumers };
        self.resources.insert(id, resource);
        id
    }

    fn change(&mut self, id: Id, change: impl FnOnce(&mut Resource) -> bool) {
        self.resources.get_mut(&id).map(change);
    }

    /// During a replay the name may have passed to another queue already, which then keeps it.
    fn release_name(&mut self, id: Id, kind: Kind, name: BString) {
        let key = (kind, name);
        if self.names.get(&key) == Some(&id) {
            self.names.remove(&key);
        }
    }

    fn next_id(&mut self) -> Id {
        self.last_id.0 += 1;
        self.last_id
    }
}

impl Resource {
    pub(super) fn is_server_named(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| declaration.is_server_named)
    }

    pub(super) fn is_declared(&self) -> bool {
        self.declaration.is_some()
    }

    /// Whether the broker keeps it after the connection that declared and used it has ended.
    pub(super) fn outlives_connection(&self) -> bool {
        self.declaration.as_ref().is_some_and(|queue| !queue.exclusive && !queue.auto_delete)
    }

    /// The method that declares it, unless it is someone else's.
    pub(super) fn method(&self) -> Option<Method<'_>> {
        let declaration = self.declaration.as_ref()?;
        let Declaration { durable, exclusive, auto_delete, internal, .. } = *declaration;
        let (name, arguments) = (self.name.as_ref(), declaration.arguments.view());
        Some(match self.kind {
            Kind::Exchange => Method::from(exchange::Declare {
                exchange: name,
                kind: declaration.exchange_type.as_ref(),
                durable,
                auto_delete,
                internal,
                arguments,
                ..Default::default()
            }),
            Kind::Queue => Method::from(queue::Declare {
                queue: if declaration.is_server_named { "".into() } else { name },
                durable,
                exclusive,
                auto_delete,
                arguments,
                ..Default::default()
            }),
        })
    }

    pub(super) fn is_auto_delete(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| declaration.auto_delete)
    }

    /// Whether it is someone else's and nothing here refers to it any more.
    fn is_idle(&self) -> bool {
        let references = [&self.outgoing, &self.incoming, &self.consumers];
        self.declaration.is_none() && references.iter().all(|ids| ids.is_empty())
    }
}

impl Declaration {
    pub(super) fn of_exchange(declare: exchange::Declare<'_>) -> Self {
        let exchange::Declare { durable, auto_delete, internal, .. } = declare;
        let (exchange_type, arguments) = (declare.kind.into(), declare.arguments.into());
        Self { exchange_type, durable, auto_delete, internal, arguments, ..Self::default() }
    }

    pub(super) fn of_queue(declare: queue::Declare<'_>) -> Self {
        let queue::Declare { durable, exclusive, auto_delete, .. } = declare;
        let (is_server_named, arguments) = (declare.queue.is_empty(), declare.arguments.into());
        Self { is_server_named, durable, exclusive, auto_delete, arguments, ..Self::default() }
    }
}

impl Binding {
    pub(super) fn new(source: Id, destination: Id, key: Option<&BStr>, arguments: Table) -> Self {
        let arguments = sorted(arguments).unwrap_or_else(|| arguments.into()).0;
        Self { source, destination, key: key.map(BString::from), arguments }
    }

    pub(super) fn method<'a>(&'a self, graph: &'a Graph) -> Method<'a> {
        let (source, destination) = (graph.resource(self.source), graph.resource(self.destination));
        let routing_key = self.key.as_ref().unwrap_or(&destination.name).as_ref();
        let (from, to) = (source.name.as_ref(), destination.name.as_ref());
        let arguments = Table::from_bytes(&self.arguments);
        match destination.kind {
            Kind::Exchange => Method::from(exchange::Bind {
                destination: to,
                source: from,
                routing_key,
                arguments,
                ..Default::default()
            }),
            Kind::Queue => Method::from(queue::Bind {
                queue: to,
                exchange: from,
                routing_key,
                arguments,
                ..Default::default()
            }),
        }
    }
}

/// RabbitMQ drops line ends from names, so that one read from a file means the same as one typed
/// (spec/amqp.md, "Declarations").
fn stored_name(name: &BStr) -> BString {
    name.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect()
}

/// Arguments as RabbitMQ compares them: by key, and with one tag for an `i64`. An unbinding
/// that lists them in another order, as one made from a hash map does, still finds its binding.
fn sorted(arguments: Table<'_>) -> Option<TableBuf> {
    let mut entries = arguments.iter().collect::<Result<Vec<_>, _>>().ok()?;
    entries.sort_by_key(|(key, _)| *key);
    let entries = entries.into_iter().map(|(key, value)| match value {
        Value::SpecI64(number) => (key, Value::I64(number)),
        _ => (key, value),
    });
    TableBuf::from_pairs(entries).ok()
}
