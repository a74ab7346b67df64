//! Operators that read numeric text as numbers.
//!
//! CSV cells and the output of scripts are text, and minijinja orders text against a number by kind alone. Left
//! so, `item.amount > 10000` would be wrong without a word, and could carry a payment round its approval.

use std::cmp::Ordering;

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::convert::{from_json, require_defined, to_json, to_text, too_big};
use super::invalid;
use crate::text;

/// Adds the filters that [`super::lower`] writes in place of operators, and the tests that compare.
pub(super) fn register(environment: &mut Environment<'static>, limit: u64) {
    type Comparison = fn(&State, &Value, &Value) -> Result<bool, Error>;
    let comparisons: [(&[&'static str], Comparison); 7] = [
        (&["eq", "equalto", "=="], equal),
        (&["ne", "!="], |state, left, right| equal(state, left, right).map(|same| !same)),
        (&["lt", "lessthan", "<"], |state, left, right| order(state, left, right).map(Ordering::is_lt)),
        (&["le", "<="], |state, left, right| order(state, left, right).map(Ordering::is_le)),
        (&["gt", "greaterthan", ">"], |state, left, right| order(state, left, right).map(Ordering::is_gt)),
        (&["ge", ">="], |state, left, right| order(state, left, right).map(Ordering::is_ge)),
        (&["in"], is_in),
    ];
    for (names, comparison) in comparisons {
        for &name in names {
            environment.add_test(name, comparison);
        }
    }
    for (name, operator) in
        [("__sub", "-"), ("__div", "/"), ("__floordiv", "//"), ("__rem", "%"), ("__pow", "**")]
    {
        environment.add_filter(name, move |state: &State, left: &Value, right: &Value| {
            calculate(operator, require_number(state, left)?, require_number(state, right)?)
        });
    }
    environment
        .add_test("divisibleby", |state: &State, value: &Value, by: &Value| leaves(state, value, by, 0));
    environment.add_test("even", |state: &State, value: &Value| leaves(state, value, &2.into(), 0));
    environment.add_test("odd", |state: &State, value: &Value| leaves(state, value, &2.into(), 1));
    environment.add_filter("__neg", |state: &State, value: &Value| {
        calculate("-", Number::Whole(0), require_number(state, value)?)
    });
    environment.add_filter("__add", add);
    environment.add_filter("__mul", move |state: &State, left: &Value, right: &Value| {
        multiply(state, left, right, limit)
    });
    environment.add_filter("__concat", move |state: &State, left: &Value, right: &Value| {
        let (left, right) = (to_text(state, left, limit)?, to_text(state, right, limit)?);
        if (left.len() + right.len()) as u64 > limit {
            Err(too_big(limit))
        } else {
            Ok([left, right].concat())
        }
    });
    environment.add_filter("__truth", truth);
    environment.add_filter("__copy", move |state: &State, value: &Value| {
        to_json(state, value, limit).map(|json| from_json(&json))
    });
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    /// A number, or text that spells one.
    pub(super) fn of(value: &Value) -> Option<Self> {
        match value.as_str().map(str::trim) {
            Some(text) => text
                .parse()
                .map(Self::Whole)
                .ok()
                .or_else(|| text.parse().ok().filter(|real: &f64| real.is_finite()).map(Self::Real)),
            None if value.is_integer() => i128::try_from(value.clone()).ok().map(Self::Whole),
            None if value.is_number() => f64::try_from(value.clone()).ok().map(Self::Real),
            None => None,
        }
    }

    fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    /// minijinja compares integers with floats exactly, which makes this a total order.
    pub(super) fn compare(self, other: Self) -> Ordering {
        Value::from(self).cmp(&other.into())
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Whole(whole) => i64::try_from(whole).map_or_else(|_| whole.into(), Self::from),
            // Adding zero turns -0.0 into 0.0.
            Number::Real(real) => (real + 0.0).into(),
        }
    }
}

/// For arithmetic, where `true` counts as 1.
pub(super) fn require_number(state: &State, value: &Value) -> Result<Number, Error> {
    require_defined(state, value)?;
    let counted = (value.kind() == ValueKind::Bool).then(|| Number::Whole(value.is_true().into()));
    counted
        .or_else(|| Number::of(value))
        .ok_or_else(|| invalid(format!("{} is not a number", describe(value))))
}

pub(super) fn describe(value: &Value) -> String {
    match (value.kind(), value.as_str()) {
        (_, Some("")) => "empty text".to_owned(),
        (_, Some(text)) => format!("the text {}", text::quote(text)),
        (ValueKind::Number, _) => format!("the number {value}"),
        (ValueKind::Bool, _) => format!("`{}`", value.is_true()),
        (ValueKind::Seq | ValueKind::Iterable, _) => "a list".to_owned(),
        (ValueKind::Map, _) => "a map".to_owned(),
        (kind, _) => kind.to_string(),
    }
}

/// Scripts print `false`, and Python's print `False`.
fn spelled_truth(value: &Value) -> Option<bool> {
    let text = value.as_str()?.trim();
    [("true", true), ("false", false)]
        .into_iter()
        .find(|(word, _)| text.eq_ignore_ascii_case(word))
        .map(|pair| pair.1)
}

pub(super) fn truth(state: &State, value: &Value) -> Result<bool, Error> {
    require_defined(state, value)?;
    Ok(spelled_truth(value).unwrap_or_else(|| value.is_true()))
}

/// Pays for a comparison, which may walk both values.
fn admit(state: &State, left: &Value, right: &Value) -> Result<(), Error> {
    require_defined(state, left)?;
    require_defined(state, right)?;
    let length =
        |value: &Value| value.as_str().map_or_else(|| value.len().unwrap_or(0), |text| text.len() / 64);
    state.consume_fuel(length(left).min(length(right)) as u64)
}

fn equal(state: &State, left: &Value, right: &Value) -> Result<bool, Error> {
    admit(state, left, right)?;
    Ok(match (left.kind(), right.kind()) {
        (ValueKind::String, ValueKind::Number) | (ValueKind::Number, ValueKind::String) => {
            Number::of(left).zip(Number::of(right)).is_some_and(|(left, right)| left.compare(right).is_eq())
        }
        (ValueKind::String, ValueKind::Bool) => spelled_truth(left) == Some(right.is_true()),
        (ValueKind::Bool, ValueKind::String) => spelled_truth(right) == Some(left.is_true()),
        _ => left == right,
    })
}

fn order(state: &State, left: &Value, right: &Value) -> Result<Ordering, Error> {
    admit(state, left, right)?;
    let has_order = matches!(left.kind(), ValueKind::String | ValueKind::Seq | ValueKind::Bool);
    match (Number::of(left), Number::of(right)) {
        (Some(left), Some(right)) => Ok(left.compare(right)),
        (None, None) if has_order && left.kind() == right.kind() => Ok(left.cmp(right)),
        _ => Err(invalid(format!("cannot tell which is greater, {} or {}", describe(left), describe(right)))),
    }
}

fn is_in(state: &State, value: &Value, container: &Value) -> Result<bool, Error> {
    require_defined(state, value)?;
    require_defined(state, container)?;
    match container.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            for member in container.try_iter()?.checked() {
                state.consume_fuel(1)?;
                if equal(state, value, &member?)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        ValueKind::Map if value.is_number() => Ok(minijinja::tests::is_in(state, value, container)?
            || minijinja::tests::is_in(state, &value.to_string().into(), container)?),
        ValueKind::Map | ValueKind::String => minijinja::tests::is_in(state, value, container),
        _ => Err(invalid(format!("cannot look inside {}", describe(container)))),
    }
}

fn leaves(state: &State, value: &Value, divisor: &Value, remainder: i64) -> Result<bool, Error> {
    Ok(calculate("%", require_number(state, value)?, require_number(state, divisor)?)? == remainder.into())
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

pub(super) fn add(state: &State, left: &Value, right: &Value) -> Result<Value, Error> {
    match (left.as_str(), right.as_str()) {
        (Some(_), Some(_)) if Number::of(left).is_some() && Number::of(right).is_some() => {
            Err(invalid(format!(
                "`+` could add or join {} and {}; add with `a | float + b`, or join with `a ~ b`",
                describe(left),
                describe(right)
            )))
        }
        (Some(left), Some(right)) => Ok([left, right].concat().into()),
        _ if is_list(left) && is_list(right) => {
            let items = left.try_iter()?.checked().chain(right.try_iter()?.checked());
            items.map(|item| state.consume_fuel(1).and(item)).collect()
        }
        _ => calculate("+", require_number(state, left)?, require_number(state, right)?),
    }
}

fn multiply(state: &State, left: &Value, right: &Value, limit: u64) -> Result<Value, Error> {
    let repeats = |value: &Value| is_list(value) || (value.as_str().is_some() && Number::of(value).is_none());
    let (repeated, times) = if repeats(right) { (right, left) } else { (left, right) };
    let Some(times) = times.as_usize().filter(|_| times.is_integer() && repeats(repeated)) else {
        return calculate("*", require_number(state, left)?, require_number(state, right)?);
    };
    match repeated.as_str() {
        // A rule such as `'-' * 40` is meant; an empty cell or `1,200` times two is a mistake.
        Some(text) if text.is_empty() || text.contains(|letter: char| letter.is_ascii_digit()) => {
            Err(invalid(format!("{} is not a number", describe(repeated))))
        }
        Some(text) if text.len().saturating_mul(times) as u64 > limit => Err(too_big(limit)),
        Some(text) => Ok(text.repeat(times).into()),
        None => {
            let items: Vec<Value> = repeated.try_iter()?.checked().collect::<Result<_, _>>()?;
            let length = items.len().saturating_mul(times);
            state.consume_fuel((length as u64).saturating_mul(4))?;
            Ok(items.into_iter().cycle().take(length).collect())
        }
    }
}

/// Python's arithmetic, as in Jinja: `/` gives a float, and `//` and `%` round down.
fn calculate(operator: &str, left: Number, right: Number) -> Result<Value, Error> {
    if matches!(operator, "/" | "//" | "%") && right.real() == 0.0 {
        return Err(invalid("division by zero"));
    }
    let result = match (left, right) {
        (Number::Whole(left), Number::Whole(right))
            if operator != "/" && (operator != "**" || right >= 0) =>
        {
            let rounds_down = |rest: i128| rest != 0 && (rest < 0) != (right < 0);
            let whole = match operator {
                "+" => left.checked_add(right),
                "-" => left.checked_sub(right),
                "*" => left.checked_mul(right),
                "//" => left.checked_rem(right).map(|rest| left / right - i128::from(rounds_down(rest))),
                "%" => {
                    left.checked_rem(right).map(|rest| if rounds_down(rest) { rest + right } else { rest })
                }
                _ => u32::try_from(right).ok().and_then(|power| left.checked_pow(power)),
            };
            whole.map(Number::Whole)
        }
        _ => {
            let (left, right) = (left.real(), right.real());
            let real = match operator {
                "+" => left + right,
                "-" => left - right,
                "*" => left * right,
                "/" => left / right,
                "//" => (left / right).floor(),
                "%" => left - right * (left / right).floor(),
                _ => left.powf(right),
            };
            real.is_finite().then_some(Number::Real(real))
        }
    };
    result.map(Value::from).ok_or_else(|| invalid(format!("the result of `{operator}` is out of range")))
}
