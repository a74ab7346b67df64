//! Reading what a server answered.

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cli::Failure;

/// An output may be nested deeper than serde_json allows by default, and a reply wraps it in a few levels more.
const DEEPEST: usize = 256;

#[derive(Deserialize)]
struct Refusal {
    detail: Detail,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Detail {
    Sentence(String),
    Faults(Vec<Fault>),
}

#[derive(Deserialize)]
struct Fault {
    msg: String,
}

/// A refusal keeps the engine's own words, so that it reads as it does locally.
pub(super) fn read<T: DeserializeOwned>(server: &str, status: StatusCode, body: &[u8]) -> Result<T, Failure> {
    let foreign =
        |what: String| format!("{server} does not answer as this version of the engine does: {what}");
    if status.is_success() {
        return Ok(parse(body).map_err(foreign)?);
    }
    let words = match parse::<Refusal>(body).map_err(|_| foreign(status.to_string()))?.detail {
        Detail::Sentence(sentence) => sentence,
        Detail::Faults(faults) => faults.into_iter().map(|fault| fault.msg).collect::<Vec<_>>().join("\n"),
    };
    Err(Failure::Usage(match status {
        StatusCode::UNAUTHORIZED => format!("{server} refuses ENGINE_TOKEN: {words}"),
        // No route has this path, so the address is wrong.
        _ if Some(words.as_str()) == status.canonical_reason() => foreign(status.to_string()),
        _ => words,
    }))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    if depth(json) > DEEPEST {
        return Err("its JSON is nested too deeply".into());
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|error| error.to_string())
}

fn depth(json: &[u8]) -> usize {
    let (mut bytes, mut is_in_text, mut open, mut deepest) = (json.iter(), false, 0_usize, 0);
    while let Some(byte) = bytes.next() {
        match (byte, is_in_text) {
            (b'"', _) => is_in_text = !is_in_text,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => open += 1,
            (b']' | b'}', false) => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_deep_output_is_read_and_a_bottomless_one_is_refused() {
        let nested = |levels| format!("{}\"[\\\"[\"{}", "[".repeat(levels), "]".repeat(levels));
        assert_eq!(depth(nested(140).as_bytes()), 140);
        assert!(parse::<Value>(nested(140).as_bytes()).is_ok());
        assert_eq!(parse::<Value>(nested(100_000).as_bytes()), Err("its JSON is nested too deeply".into()));
    }
}
