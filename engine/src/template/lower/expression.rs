//! Writes expressions. Operators become filters and tests, so that a long chain needs no nested brackets.

use minijinja::Value;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};
use minijinja::value::ValueKind;

use super::{Binding, Role, Use, Writer, Written};
use crate::text;

const FUNCTIONS: [&str; 3] = ["range", "dict", "namespace"];

impl<'source> Writer<'source> {
    /// Writes `expr`, in brackets if it holds together less tightly than `needed`.
    pub(super) fn expression(&mut self, expr: &Expr<'source>, needed: Binding, role: Role) -> Written {
        let binding = binding_of(expr);
        let is_judged_here = role == Role::Condition && binding >= Binding::Filter;
        self.write(if binding < needed { "(" } else { "" });
        self.bare(expr, if is_judged_here { Role::Operand } else { role })?;
        self.write(if is_judged_here { "|__truth" } else { "" });
        self.write(if binding < needed { ")" } else { "" });
        Ok(())
    }

    fn bare(&mut self, expr: &Expr<'source>, role: Role) -> Written {
        if let Some((name, keys)) = literal_path(expr) {
            self.path(name, &keys, role);
            return Ok(());
        }
        let passed_on = if role == Role::Verbatim { role } else { Role::Operand };
        let item = |writer: &mut Self, item: &Expr<'source>| writer.expression(item, Binding::If, passed_on);
        match expr {
            Expr::Var(_) => {}
            Expr::Const(constant) => self.constant(&constant.value),
            Expr::GetAttr(get) => {
                self.expression(&get.expr, Binding::Postfix, Role::Operand)?;
                self.out.code.extend([".", get.name]);
            }
            Expr::GetItem(get) => self.subscript(&get.expr, &[Some(&get.subscript_expr)])?,
            Expr::Slice(slice) => {
                self.subscript(
                    &slice.expr,
                    &[slice.start.as_ref(), slice.stop.as_ref(), slice.step.as_ref()],
                )?;
            }
            Expr::UnaryOp(unary) => {
                let (role, suffix) = match unary.op {
                    UnaryOpKind::Not => (Role::Condition, " is false()"),
                    UnaryOpKind::Neg => (Role::Operand, "|__neg"),
                };
                self.expression(&unary.expr, Binding::Filter, role)?;
                self.write(suffix);
            }
            Expr::BinOp(binary) => self.binary(binary, role)?,
            Expr::Compare(chain) => self.chain(chain)?,
            Expr::IfExpr(choice) => self.choice(choice, role)?,
            Expr::Filter(filter) => self.filter(filter)?,
            Expr::Test(test) => {
                let is_guard = matches!(test.name, "defined" | "undefined");
                self.expression(
                    &test.expr,
                    Binding::Filter,
                    if is_guard { Role::Guarded } else { Role::Operand },
                )?;
                self.out.tests.insert(test.name.to_owned());
                self.out.code.extend([" is ", test.name]);
                self.arguments(&test.args, "")?;
            }
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => self.bracketed("[", &list.items, "]", item)?,
            Expr::Tuple(tuple) => self.bracketed("[", &tuple.items, "]", item)?,
            Expr::Map(map) => {
                let entries: Vec<_> = map.keys.iter().zip(&map.values).collect();
                self.bracketed("{", &entries, " }", |writer, (key, value)| {
                    writer.expression(key, Binding::If, Role::Operand)?;
                    writer.write(": ");
                    item(writer, value)
                })?;
            }
        }
        Ok(())
    }

    fn path(&mut self, name: &str, keys: &[Key<'_>], role: Role) {
        self.write(name);
        for key in keys {
            match *key {
                Key::Dotted(key) => self.out.code.extend([".", key]),
                Key::Quoted(key) => {
                    self.write("[");
                    self.write_text(key);
                    self.write("]");
                }
            }
        }
        if !self.locals.contains(name) {
            self.out.uses.insert(Use {
                name: name.to_owned(),
                keys: keys.iter().map(|&(Key::Dotted(key) | Key::Quoted(key))| key.to_owned()).collect(),
                is_verbatim: role == Role::Verbatim,
                is_guarded: role == Role::Guarded,
            });
        }
    }

    fn constant(&mut self, value: &Value) {
        match (value.as_str(), value.kind()) {
            (Some(text), _) => self.write_text(text),
            (None, ValueKind::Number) => self.out.code.extend(["(", &value.to_string(), ")"]),
            (None, _) => self.write(&value.to_string()),
        }
    }

    fn subscript(&mut self, target: &Expr<'source>, parts: &[Option<&Expr<'source>>]) -> Written {
        self.expression(target, Binding::Postfix, Role::Operand)?;
        for (index, part) in parts.iter().enumerate() {
            self.write(if index == 0 { "[" } else { ":" });
            part.iter().try_for_each(|part| self.expression(part, Binding::If, Role::Operand))?;
        }
        self.write("]");
        Ok(())
    }

    fn binary(&mut self, binary: &ast::BinOp<'source>, role: Role) -> Written {
        let operator = match binary.op {
            BinOpKind::ScAnd => return self.logical(binary, " and ", Binding::And, role),
            BinOpKind::ScOr => return self.logical(binary, " or ", Binding::Or, role),
            BinOpKind::Eq => " is eq",
            BinOpKind::Ne => " is ne",
            BinOpKind::Lt => " is lt",
            BinOpKind::Lte => " is le",
            BinOpKind::Gt => " is gt",
            BinOpKind::Gte => " is ge",
            BinOpKind::In => " is in",
            BinOpKind::Add => "|__add",
            BinOpKind::Sub => "|__sub",
            BinOpKind::Mul => "|__mul",
            BinOpKind::Div => "|__div",
            BinOpKind::FloorDiv => "|__floordiv",
            BinOpKind::Rem => "|__rem",
            BinOpKind::Pow => "|__pow",
            BinOpKind::Concat => "|__concat",
        };
        let joins = role == Role::Verbatim && matches!(binary.op, BinOpKind::Add | BinOpKind::Concat);
        self.applied(&binary.left, operator, &binary.right, if joins { role } else { Role::Operand })
    }

    fn applied(
        &mut self,
        left: &Expr<'source>,
        operator: &str,
        right: &Expr<'source>,
        role: Role,
    ) -> Written {
        self.expression(left, Binding::Filter, role)?;
        self.out.code.extend([operator, "("]);
        self.expression(right, Binding::If, role)?;
        self.write(")");
        Ok(())
    }

    /// Outside a condition, `and` and `or` choose a value, as in `name or 'nobody'`.
    fn logical(&mut self, binary: &ast::BinOp<'source>, word: &str, binding: Binding, role: Role) -> Written {
        self.expression(&binary.left, binding, if role == Role::Condition { role } else { Role::Operand })?;
        self.write(word);
        self.expression(&binary.right, binding, role)
    }

    /// `a < b < c` is `a < b and b < c`.
    fn chain(&mut self, chain: &ast::Compare<'source>) -> Written {
        let mut left = &chain.expr;
        for (index, link) in chain.ops.iter().enumerate() {
            let operator = match link.op {
                CompareOpKind::Eq => " is eq",
                CompareOpKind::Ne => " is ne",
                CompareOpKind::Lt => " is lt",
                CompareOpKind::Lte => " is le",
                CompareOpKind::Gt => " is gt",
                CompareOpKind::Gte => " is ge",
                CompareOpKind::In => " is in",
                CompareOpKind::NotIn => " is not in",
            };
            // The middle is written twice, so chains within chains would multiply the code.
            if std::mem::replace(&mut self.is_in_chain, true) {
                return Err("a chain of comparisons cannot hold another; join them with `and`".into());
            }
            self.write(if index == 0 { "" } else { " and " });
            self.applied(left, operator, &link.expr, Role::Operand)?;
            self.is_in_chain = false;
            left = &link.expr;
        }
        Ok(())
    }

    fn choice(&mut self, choice: &ast::IfExpr<'source>, role: Role) -> Written {
        let continues = matches!(&choice.true_expr, Expr::IfExpr(inner) if inner.false_expr.is_none());
        self.expression(&choice.true_expr, if continues { Binding::If } else { Binding::Or }, role)?;
        self.write(" if ");
        self.expression(&choice.test_expr, Binding::Or, Role::Condition)?;
        match &choice.false_expr {
            Some(otherwise) => {
                self.write(" else ");
                self.expression(otherwise, Binding::If, role)
            }
            None => {
                self.write(if role == Role::Condition { " else false" } else { "" });
                Ok(())
            }
        }
    }

    fn filter(&mut self, filter: &ast::Filter<'source>) -> Written {
        let role = if matches!(filter.name, "default" | "d") { Role::Guarded } else { Role::Operand };
        filter.expr.iter().try_for_each(|input| self.expression(input, Binding::Filter, role))?;
        self.out.filters.insert(filter.name.to_owned());
        let named = |position: usize| match filter.args.get(position) {
            Some(CallArg::Pos(Expr::Const(name))) => name.value.as_str().map(String::from),
            _ => None,
        };
        match filter.name {
            "map" => self.out.filters.extend(named(0)),
            "select" | "reject" => self.out.tests.extend(named(0)),
            "selectattr" | "rejectattr" => self.out.tests.extend(named(1)),
            _ => {}
        }
        self.out.code.extend(["|", filter.name]);
        self.arguments(&filter.args, "")
    }

    fn call(&mut self, call: &ast::Call<'source>) -> Written {
        match &call.expr {
            Expr::Var(function) if FUNCTIONS.contains(&function.id) => {
                self.write(function.id);
                // A namespace stores its arguments, as an assignment does.
                self.arguments(&call.args, if function.id == "namespace" { "|__copy" } else { "" })
            }
            Expr::GetAttr(method) if matches!(&method.expr, Expr::Var(name) if name.id == "loop") => {
                self.expression(&call.expr, Binding::Postfix, Role::Operand)?;
                self.arguments(&call.args, "")
            }
            Expr::GetAttr(method) => Err(format!(
                "values have no methods such as `.{}()`; use a filter, as in `name | upper` or `map | items`",
                method.name
            )),
            Expr::Var(function) => Err(format!(
                "there is no function {}, only {}; filters are written as `value | length`",
                text::quote(function.id),
                text::quote_all(FUNCTIONS)
            )),
            _ => Err("only a function can be called".into()),
        }
    }

    fn arguments(&mut self, arguments: &[CallArg<'source>], suffix: &str) -> Written {
        self.bracketed("(", arguments, ")", |writer, argument| {
            let (prefix, value) = match argument {
                CallArg::Pos(value) => (["", ""], value),
                CallArg::Kwarg(name, value) => ([*name, "="], value),
                CallArg::PosSplat(value) => (["*", ""], value),
                CallArg::KwargSplat(value) => (["**", ""], value),
            };
            writer.out.code.extend(prefix);
            writer.expression(
                value,
                if suffix.is_empty() { Binding::If } else { Binding::Filter },
                Role::Operand,
            )?;
            writer.write(suffix);
            Ok(())
        })
    }
}

fn binding_of(expr: &Expr<'_>) -> Binding {
    match expr {
        Expr::IfExpr(_) => Binding::If,
        Expr::BinOp(binary) if matches!(binary.op, BinOpKind::ScOr) => Binding::Or,
        Expr::BinOp(binary) if matches!(binary.op, BinOpKind::ScAnd) => Binding::And,
        Expr::Compare(_) => Binding::And,
        Expr::BinOp(_) | Expr::UnaryOp(_) | Expr::Filter(_) | Expr::Test(_) => Binding::Filter,
        _ => Binding::Postfix,
    }
}

pub(super) enum Key<'a> {
    Dotted(&'a str),
    Quoted(&'a str),
}

/// The name and keys of an expression such as `steps['a'].output`.
pub(super) fn literal_path<'a>(mut expr: &'a Expr<'_>) -> Option<(&'a str, Vec<Key<'a>>)> {
    let mut keys = Vec::new();
    loop {
        expr = match expr {
            Expr::Var(name) => {
                keys.reverse();
                return Some((name.id, keys));
            }
            Expr::GetAttr(get) => {
                keys.push(Key::Dotted(get.name));
                &get.expr
            }
            Expr::GetItem(get) if let Expr::Const(key) = &get.subscript_expr => {
                keys.push(Key::Quoted(key.value.as_str()?));
                &get.expr
            }
            _ => return None,
        };
    }
}
