//! A publish with its properties and headers.

use arbitrary::{Result, Unstructured};
use bytes::BytesMut;
use harewire_codec::amqp::{ArrayBuf, Assembled, Assembler, Content, Decimal, OwnedFrame};
use harewire_codec::amqp::{PropertiesBuf, PropertyFields, TableBuf, Value, basic};
use harewire_codec::{BStr, Limits};

use super::choices::{bytes, several};
use crate::tables;

pub(super) fn content(u: &mut Unstructured<'_>) -> Result<()> {
    let (channel, frame_max) = (u.arbitrary()?, u.int_in_range(0..=2047)?);
    let method = basic::Publish {
        ticket: u.arbitrary()?,
        exchange: bytes(u)?.into(),
        routing_key: bytes(u)?.into(),
        mandatory: u.arbitrary()?,
        immediate: u.arbitrary()?,
    };
    let headers = table(u, 3)?;
    let mut too_long = false;
    let mut text = |u: &mut _| {
        let text = optional_text(u)?;
        too_long |= text.is_some_and(|text| text.len() > 255);
        Ok(text)
    };
    let fields = PropertyFields {
        content_type: text(u)?,
        content_encoding: text(u)?,
        headers: u.arbitrary::<bool>()?.then_some(headers.view()),
        delivery_mode: u.arbitrary()?,
        priority: u.arbitrary()?,
        correlation_id: text(u)?,
        reply_to: text(u)?,
        expiration: text(u)?,
        message_id: text(u)?,
        timestamp: u.arbitrary()?,
        kind: text(u)?,
        user_id: text(u)?,
        app_id: text(u)?,
        cluster_id: text(u)?,
    };
    let properties = PropertiesBuf::new(&fields);
    assert_eq!(properties.is_err(), too_long);
    let Ok(properties) = properties else { return Ok(()) };
    let body = u.bytes(u.len())?;
    let content = Content { channel, method, properties: properties.view(), body };

    let (mut wire, mut scratch) = (BytesMut::new(), Vec::new());
    let encoded = content.encode(&mut wire, frame_max);
    assert_eq!(content.encoded_len(frame_max), encoded.map(|()| wire.len()));
    let slices = content.encode_vectored(&mut scratch, frame_max);
    let joined = slices.map(|slices| slices.collect::<Vec<_>>().concat());
    assert_eq!(joined, encoded.map(|()| wire.to_vec()));

    let names = [method.exchange.len(), method.routing_key.len()];
    let largest = (17 + names[0] + names[1]).max(20 + properties.view().as_bytes().len());
    let fits = |len| frame_max == 0 || len <= frame_max as usize;
    assert_eq!(encoded.is_ok(), names.iter().all(|&len| len <= 255) && fits(largest));
    if encoded.is_err() {
        assert!(wire.is_empty() && scratch.is_empty());
        return Ok(());
    }

    let mut assembler = Assembler::new();
    loop {
        let frame = OwnedFrame::decode(&mut wire, &Limits::default()).unwrap().unwrap();
        assert!(fits(frame.as_bytes().len()));
        assert_eq!(frame.validate(&Limits::default()), Ok(()));
        if let Some(assembled) = assembler.handle_frame(frame).unwrap() {
            let Assembled::Content(read) = assembled else { panic!("read {assembled:?}") };
            assert_eq!((read.channel(), read.method()), (channel, method.into()));
            assert_eq!((read.properties().fields(), &read.body()[..]), (Ok(fields), body));
            assert!(wire.is_empty());
            return Ok(());
        }
    }
}

fn optional_text<'a>(u: &mut Unstructured<'a>) -> Result<Option<&'a BStr>> {
    Ok(if u.arbitrary()? { Some(bytes(u)?.into()) } else { None })
}

fn table(u: &mut Unstructured<'_>, depth: u8) -> Result<TableBuf> {
    let owned = several(u, |u| Ok((BStr::new(bytes(u)?), field(u, depth)?)))?;
    let (mut table, mut entries) = (TableBuf::new(), Vec::new());
    for (key, field) in &owned {
        assert_eq!(table.push(key, field.view()).is_ok(), key.len() <= 255);
        entries.extend((key.len() <= 255).then_some((*key, field.view())));
    }
    tables::assert_entries(table.view(), entries.iter());
    Ok(table)
}

enum Field<'a> {
    Scalar(Value<'a>),
    Array(ArrayBuf),
    Table(TableBuf),
}

impl Field<'_> {
    fn view(&self) -> Value<'_> {
        match self {
            Self::Scalar(value) => *value,
            Self::Array(array) => array.into(),
            Self::Table(table) => table.into(),
        }
    }
}

fn field<'a>(u: &mut Unstructured<'a>, depth: u8) -> Result<Field<'a>> {
    Ok(Field::Scalar(match u.int_in_range(0..=if depth == 0 { 16 } else { 18 })? {
        0 => Value::Null,
        1 => Value::Bool(u.arbitrary()?),
        2 => Value::I8(u.arbitrary()?),
        3 => Value::U8(u.arbitrary()?),
        4 => Value::I16(u.arbitrary()?),
        5 => Value::U16(u.arbitrary()?),
        6 => Value::I32(u.arbitrary()?),
        7 => Value::U32(u.arbitrary()?),
        8 => Value::I64(u.arbitrary()?),
        9 => Value::SpecI16(u.arbitrary()?),
        10 => Value::SpecI64(u.arbitrary()?),
        11 => Value::F32(u.arbitrary()?),
        12 => Value::F64(u.arbitrary()?),
        13 => Value::Decimal(Decimal { scale: u.arbitrary()?, value: u.arbitrary()? }),
        14 => Value::String(bytes(u)?.into()),
        15 => Value::Binary(bytes(u)?),
        16 => Value::Timestamp(u.arbitrary()?),
        17 => return table(u, depth - 1).map(Field::Table),
        _ => {
            let fields = several(u, |u| field(u, depth - 1))?;
            let values: Vec<_> = fields.iter().map(Field::view).collect();
            return Ok(Field::Array(tables::build_array(&values)));
        }
    }))
}
