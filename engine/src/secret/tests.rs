use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;

use super::*;

const NONCE: &str = "n0nce";
const TOKEN: &str = "t0k?en>>/with \"ödd\" parts~";

/// A vault whose recipe names every one of these secrets.
fn vault(named: &[(&str, &str)]) -> Vault {
    let mut secrets = Secrets::default();
    named.iter().for_each(|&(name, value)| secrets.add_missing(name, value));
    Vault::new(&secrets, &named.iter().map(|&(name, _)| name.to_owned()).collect(), NONCE)
}

fn wrapped(text: &str, line_end: &str) -> String {
    text.as_bytes().chunks(76).map(|line| format!("{}{line_end}", str::from_utf8(line).unwrap())).collect()
}

#[test]
fn a_lower_case_name_finds_the_environments_secret_which_wins() {
    let mut secrets = Secrets::default();
    secrets.add_missing("API_KEY", "from the environment");
    secrets.add_missing("api_key", "from the configuration");
    assert!(secrets.has("api_key") && !secrets.has("other"));

    let mut value = json!(reference("api_key", NONCE));
    Vault::new(&secrets, &BTreeSet::from(["api_key".to_owned()]), NONCE).resolve(&mut value);
    assert_eq!(value, "from the environment");
}

#[test]
fn references_are_resolved_once_and_cannot_be_forged() {
    let (a, b, forged) = (reference("A", NONCE), reference("B", NONCE), reference("B", "guess"));
    let mut value = json!({"list": [format!("<{a}{b}>")], "forged": format!("{forged} {b}")});
    vault(&[("A", &b), ("B", "bee")]).resolve(&mut value);
    assert_eq!(value, json!({"list": [format!("<{b}bee>")], "forged": format!("{forged} bee")}));
}

#[test]
fn a_person_sees_a_references_name() {
    let text = format!("Bearer {}.", reference("api_key", NONCE));
    assert_eq!(hide_references(&text, NONCE), "Bearer <secret api_key>.");
}

#[test]
fn a_short_secret_is_masked_only_if_the_recipe_names_it() {
    let mut secrets = Secrets::default();
    for (name, value) in [("PIN", "42"), ("SHORT", "7 bytes"), ("LONG", "8 bytes!"), ("EMPTY", "")] {
        secrets.add_missing(name, value);
    }
    let vault = Vault::new(&secrets, &["PIN", "EMPTY"].map(String::from).into(), NONCE);
    assert_eq!(vault.mask_text("42, 7 bytes, 8 bytes!, NDI=, No"), "***, 7 bytes, ***, ***, No");
}

#[test]
fn strings_keys_and_numbers_are_masked() {
    let mut value = json!({"first": 1, "key 1234": ["a 1234"], "pin": 1234, "last": true});
    vault(&[("PIN", "1234")]).mask_value(&mut value);
    assert_eq!(value.to_string(), r#"{"first":1,"key ***":["a ***"],"pin":"***","last":true}"#);
}

#[test]
fn overlapping_secrets_leave_no_part_showing() {
    assert_eq!(vault(&[("A", "abcd"), ("B", "cdef")]).mask_text("<abcdef> abcdabcd"), "<***> ******");
}

#[test]
fn encoded_spellings_are_masked_whole() {
    let vault = vault(&[("TOKEN", TOKEN)]);
    let spellings = [
        &STANDARD.encode(TOKEN),
        &STANDARD.encode(format!("{TOKEN}\n")),
        &URL_SAFE_NO_PAD.encode(TOKEN),
        "t0k%3Fen%3E%3E%2Fwith%20%22%C3%B6dd%22%20parts~",
        "t0k%3fen%3e%3e%2fwith+%22%c3%b6dd%22+parts%7e",
        r#"t0k?en>>/with \"ödd\" parts~"#,
        r#"t0k?en>>/with \"\u00f6dd\" parts~"#,
    ];
    for spelling in spellings {
        assert_eq!(vault.mask_text(&format!("({spelling})")), "(***)", "{spelling}");
    }
}

#[test]
fn a_secret_is_masked_without_the_newline_that_it_was_saved_with() {
    assert_eq!(vault(&[("KEY", "line one\nline two\n")]).mask_text("[line one\nline two]"), "[***]");
}

#[test]
fn base64_is_masked_at_every_offset_and_across_wrapped_lines() {
    let vault = vault(&[("TOKEN", TOKEN)]);
    for offset in 0..120 {
        let encoded = STANDARD.encode(format!("{}{TOKEN}and more", "x".repeat(offset)));
        let (start, end) = ((offset * 8).div_ceil(6), (offset + TOKEN.len()) * 8 / 6);
        for line_end in ["", "\n", "\r\n"] {
            let masked = vault.mask_text(&wrapped(&encoded, line_end)).replace(['\r', '\n'], "");
            assert_eq!(masked, format!("{}***{}", &encoded[..start], &encoded[end..]), "at {offset}");
        }
    }
}

#[test]
fn a_stream_is_masked_the_same_however_it_is_cut() {
    let vault = vault(&[("TOKEN", TOKEN), ("REPEATS", "aaa")]);
    let encoded = STANDARD.encode(format!("{}{TOKEN}", "x".repeat(50)).repeat(5));
    let text =
        format!("{TOKEN}{TOKEN} aaaaaaa t0k?\n{}{}t0k", wrapped(&encoded, "\n"), wrapped(&encoded, "\r\n"));
    let expected = vault.mask_text(&text);
    assert!(expected.starts_with("****** *** t0k?\n"));

    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stream = vault.masked_stream();
        let (mut rest, mut masked) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let (write, later) = rest.split_at(random.usize(1..=rest.len().min(seed as usize + 1)));
            masked.extend_from_slice(&stream.push(write));
            rest = later;
        }
        masked.extend(stream.finish());
        assert_eq!(String::from_utf8(masked).unwrap(), expected, "seed {seed}");
    }
}

#[test]
fn a_stream_holds_back_only_what_could_start_a_secret() {
    let mut stream = vault(&[("TOKEN", TOKEN)]).masked_stream();
    assert_eq!(*stream.push(b"all of it\n"), *b"all of it\n");
    assert_eq!(*stream.push(b"but t0k"), *b"but ");
    assert_eq!(*stream.push(b"!"), *b"t0k!");
}
