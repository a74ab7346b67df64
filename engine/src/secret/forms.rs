//! The spellings in which programs commonly print a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// Shorter pieces of base64 would turn up in ordinary text all the time.
const SHORTEST_BASE64: usize = 4;

/// The punctuation that common percent-encoders leave alone.
const UNESCAPED_IN_URLS: [&str; 9] = [
    "",
    "-._",
    "-._*",
    "-._~",
    "-._~/",
    "-._~!'()*",
    "-._~!'()*#$&+,/:;=?@",
    // The path and the query of a parsed URL.
    "-._~!'()*$%&+,/:;=@[]^|",
    "-._~!()*$%&+,/:;=?@[\\]^`{|}",
];

/// Every spelling of `secret` to mask, with repeats.
pub(super) fn of(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    // A secret read from a file often ends in a newline, which a shell drops.
    for secret in [secret, secret.trim()] {
        if !secret.is_empty() {
            forms.extend([secret.to_owned(), secret.replace('\n', "\r\n")]);
            forms.extend(base64(secret));
            forms.extend(percent_encoded(secret));
            forms.extend(json_escaped(secret));
        }
    }
    forms
}

/// Base64 packs three bytes into four characters, so the spelling depends on where the secret starts.
fn base64(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for offset in 0..3_usize {
        let first_own_character = (offset * 8).div_ceil(6);
        let past_own_characters = (offset + secret.len()) * 8 / 6;
        for ending in ["", "\n"] {
            let encoded = STANDARD.encode(format!("{}{secret}{ending}", " ".repeat(offset)));
            let to_the_end = &encoded[first_own_character..];
            let amid_other_data = &encoded[first_own_character..past_own_characters];
            for form in [to_the_end, to_the_end.trim_end_matches('='), amid_other_data] {
                if form.len() >= SHORTEST_BASE64 {
                    forms.extend([form.to_owned(), form.replace('+', "-").replace('/', "_")]);
                }
            }
        }
    }
    forms
}

fn percent_encoded(secret: &str) -> Vec<String> {
    let encode = |unescaped: &str, escape: fn(u8) -> String| {
        let mut encoded = String::new();
        for byte in secret.bytes() {
            if byte.is_ascii_alphanumeric() || unescaped.as_bytes().contains(&byte) {
                encoded.push(char::from(byte));
            } else {
                encoded.push_str(&escape(byte));
            }
        }
        [encoded.replace("%20", "+"), encoded]
    };
    UNESCAPED_IN_URLS
        .into_iter()
        .flat_map(|kept| {
            [encode(kept, |byte| format!("%{byte:02X}")), encode(kept, |byte| format!("%{byte:02x}"))]
        })
        .flatten()
        .collect()
}

/// As most encoders write it, then as Python, PHP and Go do.
fn json_escaped(secret: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(secret).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escape = |is_escaped: fn(char) -> bool| {
        let mut escaped = String::new();
        for character in plain.chars() {
            if is_escaped(character) {
                let mut units = [0; 2];
                escaped
                    .extend(character.encode_utf16(&mut units).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                escaped.push(character);
            }
        }
        escaped
    };
    let ascii = escape(|character| !character.is_ascii());
    let with_slashes = ascii.replace('/', "\\/");
    [plain.to_owned(), ascii, with_slashes, escape(|character| matches!(character, '<' | '>' | '&'))]
}
