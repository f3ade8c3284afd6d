//! Generating the fields that only this protocol has.

use alloc::vec::Vec;

use bstr::BStr;

use crate::generate::choices::Choices;
use crate::generate::fields::{Field, Fields};
use crate::stream::ChunkType;
use crate::stream::chunk::U24;
use crate::stream::command::{Challenge, PartitionsResponse, RouteResponse, SaslData};
use crate::stream::{List, OffsetSpec, ResponseCode, Strings};
use crate::wire::format::{Format, Plain};
use crate::wire::write::Buffer;

pub(super) fn offset_spec(choices: &mut Choices<'_>) -> OffsetSpec {
    // An offset or a time that a broker can use is not negative.
    let (kind, number) = (choices.below(5), choices.number(8) >> u8::from(choices.is_strict()));
    match kind {
        0 => OffsetSpec::First,
        1 => OffsetSpec::Last,
        2 => OffsetSpec::Next,
        3 => OffsetSpec::Offset(number),
        _ => OffsetSpec::TimestampMillis(number as i64),
    }
}

impl Field<OffsetSpec> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let spec = offset_spec(choices);
        let spec = if choices.one_in(6) { OffsetSpec::None } else { spec };
        Plain::write(&spec, &mut out.grow(Plain::size(&spec, "").unwrap_or_default()));
    }
}

impl Field<ResponseCode> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        // Most are success, and the highest have no name.
        out.extend((choices.below(48).saturating_sub(24).max(1) as u16).to_be_bytes());
    }
}

impl Field<SaslData<'_>> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        if choices.maybe(|choices| choices.append_text(4, out)).is_none() {
            out.extend((-1i32).to_be_bytes());
        }
    }
}

impl Field<Challenge<'_>> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.append_text(2, out);
    }
}

impl<T: Fields> Field<List<'_, T>> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        let mut items = Vec::new();
        let count = choices.several(|choices| T::generate_fields(choices, &mut items));
        out.extend((count as u32).to_be_bytes().into_iter().chain(items));
    }
}

impl Field<ChunkType> for Plain {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        out.push(choices.below(3) as u8);
    }
}

impl Field<u32> for U24 {
    fn generate(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.append_number(3, out);
    }
}

impl Fields for u16 {
    fn generate_fields(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.append_number(2, out);
    }
}

impl Fields for u64 {
    fn generate_fields(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.append_number(8, out);
    }
}

impl Fields for &BStr {
    fn generate_fields(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.append_text(2, out);
    }
}

impl Fields for RouteResponse<'_> {
    fn generate_fields(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        choices.append_number(4, out);
        <Plain as Field<ResponseCode>>::generate(choices, out);
        <Plain as Field<Strings<'_>>>::generate(choices, out);
    }
}

impl Fields for PartitionsResponse<'_> {
    fn generate_fields(choices: &mut Choices<'_>, out: &mut Vec<u8>) {
        RouteResponse::generate_fields(choices, out);
    }
}
