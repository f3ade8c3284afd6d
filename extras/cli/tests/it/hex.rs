//! Hex as people paste it.

use harewire_codec::amqp::Frame;

use crate::packets::Tcp;
use crate::support::{decode, encode, expected, recording};

const JSON: &[&str] = &["--json", "--show-secrets"];

fn joined(bytes: &[u8], separator: &str, one: fn(u8) -> String) -> String {
    bytes.iter().map(|&byte| one(byte)).collect::<Vec<_>>().join(separator)
}

fn pairs(bytes: &[u8], separator: &str) -> String {
    joined(bytes, separator, |byte| format!("{byte:02x}"))
}

fn groups(bytes: &[u8], size: usize, inner: &str, outer: &str) -> String {
    bytes.chunks(size).map(|group| pairs(group, inner)).collect::<Vec<_>>().join(outer)
}

/// Rows of 16 bytes, each made from its offset, bytes and text.
fn rows(bytes: &[u8], row: impl Fn(usize, &[u8], &str) -> String) -> String {
    let shown = |&byte: &u8| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' };
    let text = |bytes: &[u8]| bytes.iter().map(shown).collect::<String>();
    bytes.chunks(16).enumerate().map(|(n, bytes)| row(16 * n, bytes, &text(bytes)) + "\n").collect()
}

fn xxd(bytes: &[u8]) -> String {
    rows(bytes, |at, row, text| format!("{at:08x}: {:40} {text}", groups(row, 2, "", " ")))
}

fn hexdump(bytes: &[u8]) -> String {
    rows(bytes, |at, row, text| format!("{at:08x}  {:49} |{text}|", groups(row, 8, " ", "  ")))
        + &format!("{:08x}\n", bytes.len())
}

fn wireshark(bytes: &[u8]) -> String {
    rows(bytes, |at, row, text| format!("{at:04x}   {:49} {text}", pairs(row, " ")))
}

fn forms(bytes: &[u8]) -> Vec<String> {
    let plain = pairs(bytes, "");
    let wrapped = plain.as_bytes().chunks(75).map(|line| format!("{}\n", line.escape_ascii()));
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    let ruler =
        "   +-----+\n   |  0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f |\n+----+-----+\n";
    vec![
        plain.to_uppercase(),
        wrapped.collect(),
        pairs(bytes, " "),
        pairs(bytes, ":"),
        pairs(bytes, "-"),
        groups(bytes, 4, "", " "),
        format!("[{}]", joined(bytes, ", ", |byte| format!("{byte:#x}"))),
        format!("\"{}\"", joined(bytes, "", |byte| format!("\\x{byte:02x}"))),
        joined(bytes, " ", |byte| format!("\\x{byte:02x}")),
        format!("\\x{plain}"),
        format!("b'{}'", bytes.escape_ascii()),
        format!(
            "12:00:01 DEBUG peer's id=\"a\" sent: b'{}' ({} bytes)",
            bytes.escape_ascii(),
            bytes.len()
        ),
        format!("{{'n': 1, 'data': b'{}', 'tag': 'x'}}", bytes.escape_ascii()),
        format!("12:00:01 DEBUG data={}", bytes.escape_ascii()),
        bytes.escape_ascii().to_string(),
        bytes.chunks(9).map(|part| format!("  \"{}\" \\\n", part.escape_ascii())).collect(),
        format!("write(3, \"{}\", 9) = 9", joined(bytes, "", |byte| format!("\\{byte:o}"))),
        format!(
            "char peer[] = {{ /* 4 */\n{} }};",
            joined(bytes, ",\n", |byte| format!("0X{byte:02X}"))
        ),
        format!("12:00:01 \x1b[34mDEBUG\x1b[0m sent {} bytes: {}", bytes.len(), pairs(bytes, " ")),
        format!("\x1b[34mDEBUG\x1b[0m sent: {}", pairs(bytes, " ")),
        rows(bytes, |at, row, _| format!("/* {at:04x} */ {} /* sent: ab */", pairs(row, ", "))),
        format!("```\n$ xxd dump\n{}```\n", xxd(bytes)),
        xxd(bytes),
        xxd(bytes).lines().map(squeeze).collect(),
        hexdump(bytes),
        hexdump(bytes).lines().map(squeeze).collect(),
        wireshark(bytes),
        rows(bytes, |at, row, _| format!("{at:04x}   {}", pairs(row, " "))),
        rows(bytes, |at, row, text| {
            format!("    {at:08X}  {:50} {text}", groups(row, 8, " ", "  "))
        }),
        rows(bytes, |at, row, _| format!("{at:07o} {}", pairs(row, " "))),
        ruler.to_owned()
            + &rows(bytes, |at, row, text| {
                format!("|{at:08x}| {:47} |{text:16}|", pairs(row, " "))
            }),
    ]
}

#[test]
fn every_form_gives_the_frames_of_the_raw_bytes() {
    for name in ["amqp/pika-hello.client", "stream/rstream-hello.server"] {
        for text in forms(&recording(&format!("{name}.bin"))) {
            let run = decode(JSON, &text);
            assert_eq!(run.stderr, "", "{text}");
            assert_eq!(run.json(), expected(format!("{name}.jsonl")), "{text}");
        }
    }
}

#[test]
fn a_text_column_that_looks_like_hex_is_not_read() {
    for payload in
        ["123456789abcdef0123456789abcdef0123456789", "x 33 33 33 ab cd ef 01 23 45 67 89 ab 3"]
    {
        let wire = encode(&[Frame::Body { channel: 1, payload: payload.as_bytes() }]);
        for text in forms(&wire) {
            assert_eq!(
                decode(JSON, &text).clean().json()[0]["fields"]["payload"],
                payload,
                "{text}"
            );
        }
    }
}

#[test]
fn a_row_whose_text_looks_like_c_is_still_read() {
    let payload = "    x = {a row that ends = {/* 1 */";
    for text in forms(&encode(&[Frame::Body { channel: 1, payload: payload.as_bytes() }])) {
        assert_eq!(decode(JSON, &text).clean().json()[0]["fields"]["payload"], payload, "{text}");
    }
}

#[test]
fn letters_and_digits_in_an_escaped_string_are_bytes() {
    for (text, payload) in [
        (r#""\x03\x00\x01\x00\x00\x00\x03\x01ab\xce""#, "\x01ab"),
        (r"\x03\x00\x01\x00\x00\x00\x03\x01ab\xce", "\x01ab"),
        (r#"b'\x03\x00\x01\x00\x00\x00\t# "\'\\/*\n?\xce'"#, "# \"'\\/*\n?"),
        (r#"b"\x03\0\x01\0\0\0\x02\01\xce""#, "\x001"),
        (r#""\3\0\1\0\0\0\3\0011\b\316""#, "\x011\x08"),
        ("(b'\\x03\\x00\\x01\\x00\\x00\\x00\\x04'\n b'ab'\n b', '\n b'\\xce')", "ab, "),
    ] {
        assert_eq!(decode(JSON, text).clean().json()[0]["fields"]["payload"], payload, "{text}");
    }
    let payload = "ab\x01".repeat(40_000);
    let wire = encode(&[Frame::Body { channel: 1, payload: payload.as_bytes() }]);
    let long = format!("b'{}'", wire.escape_ascii());
    assert_eq!(decode(JSON, long).clean().json()[0]["fields"]["payload"], payload);
    decode(&[], r#"08 00 00 00 00 00 00 ce # "\x08\x00""#).clean().shows("heartbeat");
}

#[test]
fn a_list_is_read_whatever_the_language() {
    let name = "amqp/pika-hello.client";
    let bytes = recording(&format!("{name}.bin"));
    let decimal = |separator| joined(&bytes, separator, |byte| byte.to_string());
    let each = |one| joined(&bytes, ", ", one);
    let len = bytes.len();
    for text in [
        format!("{bytes:?}"),
        format!("{bytes:#?}"),
        format!("{bytes:x?}"),
        format!("{bytes:02X?}"),
        format!("{bytes:#x?}"),
        format!("Some(Frame {{ id: 7, at: (1, 2), data: {bytes:?} }})"),
        format!("let wire: [u8; {len}] = [{}];", each(|byte| format!("{byte}u8"))),
        format!("[]byte{{{}}}", each(|byte| format!("{byte:#x}"))),
        format!("data := [{len}]uint8{{\n\t{},\n}}", decimal(", // next\n\t")),
        format!("2030/01/02 12:00:01 [main] [4711] sent [{}] to peer 3", decimal(" ")),
        format!("[{}]", each(|byte| (byte as i8).to_string())),
        format!("new byte[] {{ {} }};", each(|byte| format!("(byte) {byte:#04x}"))),
        format!("byteArrayOf({})", each(|byte| format!("{byte:#x}.toByte()"))),
        format!("<<{}>>", decimal(",")),
        format!("<Buffer {}>", pairs(&bytes, " ")),
        format!("Uint8Array({len}) [\n  {}\n]", decimal(",\n  ")),
        format!(r#"{{"type":"Buffer","data":[{}]}}"#, decimal(",")),
        format!("[|{}|]", joined(&bytes, "; ", |byte| format!("{byte}uy"))),
        format!(
            "unsigned char a[] = {{ /* sent */\n{}\n}};\nunsigned int a_len = {len};",
            decimal(", ")
        ),
        format!("read {:?}\nread {:?}\n", &bytes[..8], &bytes[8..]),
        decimal(", "),
    ] {
        let run = decode(JSON, &text);
        assert_eq!(run.stderr, "", "{text}");
        assert_eq!(run.json(), expected(format!("{name}.jsonl")), "{text}");
    }
    let unbracketed = decode(&[JSON, &["--radix", "decimal"]].concat(), decimal(" "));
    assert_eq!(unbracketed.clean().json(), expected(format!("{name}.jsonl")));
    for text in ["[]byte{0x0, 0x53, 0x75, 0xa0, 0x0}", "[0, 83, 117, 160, 0]"] {
        assert_eq!(decode(JSON, text).clean(), decode(JSON, "00 53 75 a0 00"));
    }
}

#[test]
fn numbers_in_brackets_are_not_always_a_list() {
    for text in [
        "[08] [00 00 00 00] 00 00 ce",
        "[0800 0000 0000 00ce]",
        "12:00:01 [10 11 12 13] sent: 08 00 00 00 00 00 00 ce",
    ] {
        decode(&[], text).clean().shows("heartbeat");
    }
    decode(&[], "[8, 0, 0, 0, 0, 0, 0, 206]\nread [8, 0]").says(0, "skipped line 2");
}

#[test]
fn digits_that_make_sense_in_both_radixes_need_the_flag() {
    // These make sense in one only.
    decode(&[], "[65, 77, 81, 80, 0, 0, 9, 1]").clean().shows("0-9-1");
    assert_eq!(decode(JSON, "[0, 53, 77, 40]").clean(), decode(JSON, "00 53 77 40"));

    let store = "[0, 0, 0, 18, 0, 10, 0, 1, 0, 1, 97, 0, 1, 98, 0, 0, 0, 0, 0, 0, 0, 25]";
    decode(&[], store).clean().shows("25");
    let credit = "[0, 0, 0, 7, 0, 9, 0, 1, 1, 0, 10]";
    decode(&[], credit).says(1, "could be decimal or hex; pass --radix");
    for (radix, value) in [("decimal", 10), ("hex", 16)] {
        let frames = decode(&["--json", "--radix", radix], credit).clean().json();
        assert_eq!(frames[0]["fields"]["credit"], value);
    }
}

#[test]
fn a_record_is_never_taken_for_utf16_unless_it_spells_hex() {
    let flags = ["--json", "--protocol", "message"];
    let saved: Vec<_> = "\u{feff}00 53 77 40".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(decode(&flags, saved).clean(), decode(&flags, "00 53 77 40"));
    decode(&flags[1..], b"\xff\xfe\x01\x02").says(0, "these 4 bytes are not AMQP 1.0");
}

#[test]
fn a_comment_hides_only_itself() {
    let text = "08 00 00 00 00 00 00 ce\n/* again */ 08 00 00 00 00 00 00 ce\n/* ab */\n";
    assert_eq!(decode(JSON, text).clean().json().len(), 2);
}

#[test]
fn c_arrays_are_of_one_direction() {
    let array = |name| format!("char {name}[] = {{ /* Packet 4 */\n08 00 00 00 00 00 00 ce }};\n");
    assert_eq!(decode(JSON, array("peer1_0") + &array("peer1_1")).clean().json().len(), 2);
    decode(JSON, array("peer0_0") + &array("peer1_0")).says(1, "line 3: it is the other direction");
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let bytes = recording("stream/rstream-hello.client.bin");
    for text in [xxd(&bytes), groups(&bytes, 16, " ", "\n")] {
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
        };
        for saved in [
            format!("\u{feff}\r\n{}", text.replace('\n', " \r\n\r\n")).into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace(' ', "\u{a0}").into_bytes(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            assert_eq!(
                decode(JSON, saved).clean().json(),
                expected("stream/rstream-hello.client.jsonl")
            );
        }
    }
}

#[test]
fn a_star_repeats_the_row_before_it() {
    let text = "\
00000000  03 00 01 00 00 00 49 61  61 61 61 61 61 61 61 61  |......Iaaaaaaaaa|
00000010  61 61 61 61 61 61 61 61  61 61 61 61 61 61 61 61  |aaaaaaaaaaaaaaaa|
*
00000050  ce                                                |.|
00000051
";
    assert_eq!(decode(JSON, text).clean().json()[0]["fields"]["payload"], "a".repeat(73));
    decode(JSON, text.split("00000050").next().unwrap()).says(1, "line 3: a * needs");
    decode(JSON, text.replace("00000050", "ffffff50")).says(1, "more than the limit");
}

#[test]
fn a_line_may_be_of_any_length() {
    let payload = "carrot".repeat(20_000);
    let wire = encode(&[Frame::Body { channel: 1, payload: payload.as_bytes() }]);
    let text = joined(&wire, ",", |byte| format!("{byte:#04x}"));
    assert_eq!(decode(JSON, text).clean().json()[0]["fields"]["payload"], payload);
}

/// A long line is read in pieces, which must not end inside a number or an escape.
#[test]
fn a_long_list_or_string_reads_the_same_wherever_it_is_cut() {
    let payload = b"\xc8\\\\\\a".repeat(7000);
    let bytes = encode(&[Frame::Body { channel: 1, payload: &payload }]);
    let wanted = decode(JSON, &bytes).stdout;
    for text in [format!("{bytes:?}"), format!("b'{}'", bytes.escape_ascii())] {
        for indent in 0..11 {
            let run = decode(JSON, " ".repeat(indent) + &text);
            assert!(run.stderr.is_empty() && run.stdout == wanted, "{indent}: {}", run.stderr);
        }
    }
}

#[test]
fn messages_captures_and_packets_can_be_hex_too() {
    for args in [&[][..], &["--protocol", "message"]] {
        decode(args, "00 53 75 a0 02 68 69").clean().shows("\"hi\"");
    }
    decode(&[], xxd(&recording("pcap/pika-hello.pcap"))).clean().shows("Hello, hare!");

    let client = recording("amqp/pika-hello.client.bin");
    let packets = Tcp::new("192.0.2.1:9", "192.0.2.2:5672").whole(&client, b"", 200);
    let ethernet = |packet: &Vec<u8>| wireshark(&[&[0; 12][..], &[8, 0], packet].concat()) + "\n";
    let tcpdump = |packet: &Vec<u8>| {
        let row = |at, row: &[u8], text: &str| {
            format!("\t{at:#06x}:  {:40} {text}", groups(row, 2, "", " "))
        };
        format!("12:00:00.1 IP client.9 > broker.amqp: Flags [P.]\n{}", rows(packet, row))
    };
    for text in
        [packets.iter().map(ethernet).collect::<String>(), packets.iter().map(tcpdump).collect()]
    {
        decode(&[], text).clean().shows("192.0.2.2:5672").shows("Hello, hare!");
    }
}

#[test]
fn a_title_is_skipped_with_a_note() {
    let dump = hexdump(&encode(&[Frame::HEARTBEAT]));
    decode(&[], format!("What the broker sent\n||\n{dump}"))
        .says(0, "skipped line 1")
        .shows("heartbeat");
    decode(&[], format!("From C:\\logs\\2030\\01\n{dump}")).says(0, "skipped line 1");
}

#[test]
fn what_cannot_be_read_is_placed_and_not_quoted() {
    let client = recording("amqp/pika-hello.client.bin");
    let dump = xxd(&client);
    let without_row: String =
        dump.split_inclusive('\n').filter(|row| !row.starts_with("00000020")).collect();
    let both = wireshark(&client[..8]) + "    " + &wireshark(&client[..8]);
    for (text, words) in [
        ("08 00 00 00 00 00 00 ce\n08 0O 00", "line 2, column 5: this is not a hex digit"),
        ("08 00 00 00 00 00 0 ce", "line 1, column 19: an odd number of digits"),
        ("[8, 0, 0, 0, 0, 0, 0, 306]", "list in line 1, column 23: this is not a byte"),
        ("[8, 0, 0, 0, 206,\n 0, ce]", "line 2, column 5: this is not a byte in decimal"),
        ("[8, 0, 0, 0, 0, hunter, 0, 206]", "column 17: this is not a byte"),
        ("<<8, 0, 0, 0, 0, ...>>", "bytes were left out"),
        ("8 0 0 0 0 0 0 206", "pass --radix decimal"),
        ("08000000000000ce0", "odd number of digits"),
        (" 03 00 01 00 00 01 00 00\n*\n ce", "line 2: a * needs"),
        (&without_row, "line 3: its offset should be 0x20"),
        (&dump.replacen("5150", "51s0", 1), "line 1, column 16"),
        ("0000000 4d41 5051 0000 0109\n0000008\n", "use `hexdump -C`"),
        ("00000000: 50514d41 01090000    AMQP....", "little-endian"),
        (r"b'\x08\x0hunter\x00'", "line 1, column 7: this escape is incomplete"),
        (r"\x08 \x00 \x00ab", "column 13: \\x takes two digits"),
        (r#""\x03\x00hunteré""#, "column 16: a character outside ASCII"),
        ("b'\\x03\\x00hunter\n\\xce'", "line 1: its quote is not closed"),
        (r#"write(3, "\3\0\1hunter"..., 99)"#, "bytes were left out"),
        (&both, "other direction"),
        ("my password is hunter2", "no line of it is hex; expected a pcap"),
        ("de ad be ef de ad be ef", "read as hex, no known frame"),
    ] {
        assert!(!decode(&[], text).says(1, words).stderr.contains("hunter"));
    }
}
