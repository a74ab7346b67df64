//! Reading the files that recipes and vars are saved in.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::problem::{Place, Report};
use crate::{Limits, text};

/// A recipe file, as it was saved.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

/// Reads and decodes a file into the report. A failure is reported at `cause`, else against the file itself.
pub(super) fn read(
    path: &Path,
    cause: Option<Place>,
    limits: &Limits,
    report: &mut Report,
) -> Option<(Source, Place)> {
    let name = path.display().to_string();
    let outcome = read_bytes(path, limits).and_then(|bytes| {
        let file = report.add_file(&name, &text::decode(&bytes).map_err(|fault| (fault, String::new()))?);
        Ok((bytes, file))
    });
    match outcome {
        Ok((bytes, file)) => Some((Source { name, bytes }, file)),
        Err((fault, help)) => {
            let place = cause.unwrap_or_else(|| report.add_file(&name, ""));
            report.error(place, format!("cannot read `{name}`: {fault}"), help);
            None
        }
    }
}

/// Fails with a cause and a remedy.
fn read_bytes(path: &Path, limits: &Limits) -> Result<Vec<u8>, (String, String)> {
    if path.is_dir() {
        let recipes = yaml_files(path);
        let help = format!("name a file in it: {}", text::quote_all(recipes.iter().map(String::as_str)));
        return Err((
            "it is a folder".into(),
            if recipes.is_empty() { "name a YAML file".into() } else { help },
        ));
    }
    // A pipe has no length to ask for, so the limit is applied while reading.
    let mut bytes = Vec::new();
    let limit = limits.recipe_bytes.min(u32::MAX.into());
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > limit => Err((
            format!("it is over {}", text::size(limit)),
            "make it smaller, or raise `limits.recipe_bytes`".into(),
        )),
        Ok(_) => Ok(bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let help = similar_file(path)
                .map_or("check the path".into(), |meant| format!("did you mean `{meant}`?"));
            Err(("there is no such file".into(), help))
        }
        Err(error) => Err((error.to_string(), String::new())),
    }
}

fn similar_file(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let neighbours = yaml_files(&Path::new(".").join(path.parent()?));
    let closest = |name: &str| text::closest(name, neighbours.iter().map(String::as_str));
    let meant = closest(name).or_else(|| closest(&format!("{name}.yaml")))?;
    Some(path.with_file_name(meant).display().to_string())
}

fn yaml_files(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(1000);
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)));
    names.sort();
    names
}
