//! An AMQP 1.0 message with every section.

use arbitrary::{Result, Unstructured};
use harewire_codec::message::{ArrayBuf, Data, DescribedBuf, Header, ListBuf, MapBuf, Message};
use harewire_codec::message::{MessageBuilder, Properties, SectionKind, Value};
use harewire_codec::{BStr, Limits};

use super::choices::{bytes, several};
use crate::messages::{build_array, build_list, build_map, encode};

/// The kinds of value below this one hold no others.
const CONTAINERS: u8 = 21;

pub(super) fn message<'a>(u: &mut Unstructured<'a>) -> Result<()> {
    let header = Header {
        durable: u.arbitrary()?,
        priority: u.arbitrary()?,
        ttl: u.arbitrary()?,
        first_acquirer: u.arbitrary()?,
        delivery_count: u.arbitrary()?,
    };
    let text = |u: &mut Unstructured<'a>| {
        Ok(if u.arbitrary()? { Some(BStr::new(bytes(u)?)) } else { None })
    };
    let properties = Properties {
        message_id: text(u)?.map(Value::String),
        user_id: text(u)?,
        to: text(u)?,
        subject: text(u)?,
        reply_to: text(u)?,
        correlation_id: u.arbitrary::<Option<u64>>()?.map(Value::U64),
        content_type: text(u)?,
        content_encoding: text(u)?,
        absolute_expiry_time: u.arbitrary()?,
        creation_time: u.arbitrary()?,
        group_id: text(u)?,
        group_sequence: u.arbitrary()?,
        reply_to_group_id: text(u)?,
    };
    let maps = [map(u, 1)?, map(u, 1)?, map(u, 2)?, map(u, 1)?];
    let (pieces, value) = (several(u, |u| bytes(u).map(Data))?, any(u, 3)?);
    let owned_lists = several(u, |u| list(u, 1))?;
    let lists: Vec<_> = owned_lists.iter().map(ListBuf::view).collect();

    let builder = MessageBuilder::new()
        .header(header)
        .properties(properties)
        .delivery_annotations(maps[0].view())
        .message_annotations(maps[1].view())
        .application_properties(maps[2].view())
        .footer(maps[3].view());
    let (builder, body): (_, Vec<_>) = match u.int_in_range(0..=2)? {
        0 if !pieces.is_empty() => {
            (builder.data_sections(&pieces), pieces.iter().map(|piece| piece.0.into()).collect())
        }
        1 if !lists.is_empty() => {
            (builder.sequences(&lists), lists.iter().map(|&list| list.into()).collect())
        }
        _ => (builder.value(value.view()), vec![value.view()]),
    };

    let wire = builder.to_vec().unwrap();
    assert_eq!(builder.encoded_len(), Ok(wire.len()));
    let read = Message::from_bytes(&wire);
    assert_eq!(read.validate(&Limits::default()), Ok(()));
    assert_eq!((read.header(), read.properties()), (Ok(Some(header)), Ok(Some(properties))));
    let read_maps = [
        read.delivery_annotations(),
        read.message_annotations(),
        read.application_properties(),
        read.footer(),
    ];
    assert_eq!(read_maps, maps.each_ref().map(|map| Ok(Some(map.view()))));
    let sections = read.sections().map(|section| section.unwrap());
    assert!(sections.clone().is_sorted_by_key(|section| section.kind()));
    let read_body =
        sections.filter(|s| (SectionKind::Data..=SectionKind::Value).contains(&s.kind()));
    assert!(read_body.map(|section| encode(section.value())).eq(body.into_iter().map(encode)));
    Ok(())
}

enum Owned<'a> {
    Scalar(Value<'a>),
    List(ListBuf),
    Map(MapBuf),
    Array(ArrayBuf),
    Described(DescribedBuf),
}

impl Owned<'_> {
    fn view(&self) -> Value<'_> {
        match self {
            Self::Scalar(value) => *value,
            Self::List(list) => list.into(),
            Self::Map(map) => map.into(),
            Self::Array(array) => array.into(),
            Self::Described(described) => described.into(),
        }
    }
}

fn views<'a>(owned: &'a [Owned<'_>]) -> Vec<Value<'a>> {
    owned.iter().map(Owned::view).collect()
}

fn list(u: &mut Unstructured<'_>, depth: u8) -> Result<ListBuf> {
    Ok(build_list(&views(&several(u, |u| any(u, depth))?)))
}

fn map(u: &mut Unstructured<'_>, depth: u8) -> Result<MapBuf> {
    Ok(build_map(&views(&several(u, |u| any(u, depth))?)))
}

fn any<'a>(u: &mut Unstructured<'a>, depth: u8) -> Result<Owned<'a>> {
    let kind = u.int_in_range(0..=if depth == 0 { CONTAINERS - 1 } else { CONTAINERS + 3 })?;
    of_kind(u, kind, depth)
}

fn of_kind<'a>(u: &mut Unstructured<'a>, kind: u8, depth: u8) -> Result<Owned<'a>> {
    let inner = depth.saturating_sub(1);
    Ok(Owned::Scalar(match kind {
        0 => Value::Null,
        1 => Value::Bool(u.arbitrary()?),
        2 => Value::U8(u.arbitrary()?),
        3 => Value::U16(u.arbitrary()?),
        4 => Value::U32(u.arbitrary()?),
        5 => Value::U64(u.arbitrary()?),
        6 => Value::I8(u.arbitrary()?),
        7 => Value::I16(u.arbitrary()?),
        8 => Value::I32(u.arbitrary()?),
        9 => Value::I64(u.arbitrary()?),
        10 => Value::F32(u.arbitrary()?),
        11 => Value::F64(u.arbitrary()?),
        12 => Value::Decimal32(u.arbitrary()?),
        13 => Value::Decimal64(u.arbitrary()?),
        14 => Value::Decimal128(u.arbitrary()?),
        15 => Value::Char(u.arbitrary()?),
        16 => Value::Timestamp(u.arbitrary()?),
        17 => Value::Uuid(u.arbitrary()?),
        18 => Value::Binary(bytes(u)?),
        19 => Value::String(bytes(u)?.into()),
        20 => Value::Symbol(bytes(u)?.into()),
        21 => return list(u, inner).map(Owned::List),
        22 => return map(u, inner).map(Owned::Map),
        23 => return array(u, inner).map(Owned::Array),
        _ => {
            let (descriptor, value) = (any(u, inner)?, any(u, inner)?);
            let described = DescribedBuf::new(descriptor.view(), value.view()).unwrap();
            assert_eq!(described.view().descriptor().map(encode), Ok(encode(descriptor.view())));
            assert_eq!(described.view().value().map(encode), Ok(encode(value.view())));
            return Ok(Owned::Described(described));
        }
    }))
}

fn array(u: &mut Unstructured<'_>, depth: u8) -> Result<ArrayBuf> {
    let kind = u.int_in_range(0..=if depth == 0 { CONTAINERS - 1 } else { CONTAINERS + 2 })?;
    let empty = ArrayBuf::new(of_kind(u, kind, depth)?.view().kind()).unwrap();
    let descriptors = several(u, |u| any(u, 0))?;
    let elements = several(u, |u| of_kind(u, kind, depth))?;
    Ok(build_array(empty, &views(&descriptors), &views(&elements)))
}
