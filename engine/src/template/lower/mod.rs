//! Parses a template, lists what it uses, and writes it out again with our operators in place of minijinja's.

mod expression;

use indexmap::IndexSet;
use minijinja::machinery::ast::{self, Expr, Stmt};
use minijinja::machinery::parse;

use super::complexity;
use expression::literal_path;

/// A template that is ready to compile.
#[derive(Debug, Default)]
pub(crate) struct Lowered {
    pub(super) code: String,
    /// It is one `{{ }}` and nothing else, so its value keeps its type.
    pub(crate) is_whole: bool,
    pub(crate) uses: IndexSet<Use>,
    pub(crate) filters: IndexSet<String>,
    pub(crate) tests: IndexSet<String>,
}

/// A name that the template does not define itself.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub(crate) name: String,
    /// The literal keys that follow it, up to the first computed one.
    pub(crate) keys: Vec<String>,
    /// Its value reaches the result untouched, at most joined to other text.
    pub(crate) is_verbatim: bool,
    /// `default` or `is defined` is applied to it.
    pub(crate) is_guarded: bool,
}

pub(crate) fn lower(source: &str) -> Result<Lowered, String> {
    complexity::check(source)?;
    let template = parse(source, "", super::syntax())
        .map_err(|error| error.detail().map_or_else(|| error.kind().to_string(), String::from))?;
    let mut writer = Writer::default();
    if let Stmt::Template(template) = &template
        && let [Stmt::EmitExpr(only)] = &template.children[..]
    {
        writer.out.is_whole = true;
        writer.write("{{ ");
        writer.expression(&only.expr, Binding::Filter, Role::Verbatim)?;
        writer.write("|__keep }}");
    } else {
        writer.statement(&template)?;
    }
    Ok(writer.out)
}

/// How tightly the written form of an expression holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    If,
    Or,
    And,
    Filter,
    Postfix,
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Verbatim,
    Operand,
    Guarded,
    Condition,
}

#[derive(Default)]
struct Writer<'source> {
    out: Lowered,
    locals: IndexSet<&'source str>,
    /// Output goes to a `set` or `filter` block, not to the result.
    is_captured: bool,
    is_in_chain: bool,
}

type Written = Result<(), String>;

impl<'source> Writer<'source> {
    fn write(&mut self, code: &str) {
        self.out.code.push_str(code);
    }

    fn write_text(&mut self, text: &str) {
        self.write(&serde_json::Value::from(text).to_string());
    }

    fn statements(&mut self, statements: &[Stmt<'source>]) -> Written {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Stmt<'source>) -> Written {
        match statement {
            Stmt::Template(template) => self.statements(&template.children)?,
            Stmt::EmitRaw(raw) => {
                self.write("{{ ");
                self.write_text(raw.raw);
                self.write(" }}");
            }
            Stmt::EmitExpr(emit) => {
                self.write("{{ ");
                let role = if self.is_captured { Role::Operand } else { Role::Verbatim };
                self.expression(&emit.expr, Binding::If, role)?;
                self.write(" }}");
            }
            Stmt::IfCond(choice) => {
                self.write("{% if ");
                self.expression(&choice.expr, Binding::Or, Role::Condition)?;
                self.write(" %}");
                self.statements(&choice.true_body)?;
                self.write("{% else %}");
                self.statements(&choice.false_body)?;
                self.write("{% endif %}");
            }
            Stmt::ForLoop(each) => self.for_loop(each)?,
            Stmt::Set(set) => {
                self.write("{% set ");
                self.assignment(&set.target, &set.expr)?;
                self.write(" %}");
            }
            Stmt::WithBlock(block) => self.with_block(block)?,
            Stmt::SetBlock(block) => {
                self.write("{% set ");
                self.target(&block.target)?;
                self.captured(block.filter.as_ref(), &block.body)?;
                self.declare(&block.target);
                self.write("{% endset %}");
            }
            Stmt::FilterBlock(block) => {
                self.write("{% filter string");
                self.captured(Some(&block.filter), &block.body)?;
                self.write("{% endfilter %}");
            }
            Stmt::Continue(_) => self.write("{% continue %}"),
            Stmt::Break(_) => self.write("{% break %}"),
            _ => {
                return Err(
                    "a recipe's templates have the tags `if`, `for`, `set`, `with`, `filter` and `raw`"
                        .into(),
                );
            }
        }
        Ok(())
    }

    fn for_loop(&mut self, each: &ast::ForLoop<'source>) -> Written {
        if each.recursive {
            return Err("a recipe's templates have no recursive loops".into());
        }
        let outer = self.locals.len();
        self.write("{% for ");
        self.target(&each.target)?;
        self.write(" in ");
        self.expression(&each.iter, Binding::Or, Role::Operand)?;
        self.declare(&each.target);
        if let Some(filter) = &each.filter_expr {
            self.write(" if ");
            self.expression(filter, Binding::Or, Role::Condition)?;
        }
        self.write(" %}");
        self.locals.insert("loop");
        self.statements(&each.body)?;
        self.locals.truncate(outer);
        if !each.else_body.is_empty() {
            self.write("{% else %}");
            self.statements(&each.else_body)?;
        }
        self.write("{% endfor %}");
        Ok(())
    }

    fn with_block(&mut self, block: &ast::WithBlock<'source>) -> Written {
        let outer = self.locals.len();
        self.write("{% with ");
        self.separated(&block.assignments, |writer, (target, value)| writer.assignment(target, value))?;
        self.write(" %}");
        self.statements(&block.body)?;
        self.locals.truncate(outer);
        self.write("{% endwith %}");
        Ok(())
    }

    fn captured(&mut self, filter: Option<&Expr<'source>>, body: &[Stmt<'source>]) -> Written {
        filter.into_iter().try_for_each(|filter| self.expression(filter, Binding::Filter, Role::Operand))?;
        self.write(" %}");
        let outer = std::mem::replace(&mut self.is_captured, true);
        self.statements(body)?;
        self.is_captured = outer;
        Ok(())
    }

    /// A value that is built and then stored is copied as plain data, which bounds its depth. Otherwise a loop
    /// could wrap a list in itself until dropping it overflows the stack.
    fn assignment(&mut self, target: &Expr<'source>, value: &Expr<'source>) -> Written {
        self.target(target)?;
        self.write(" = ");
        self.expression(value, Binding::Filter, Role::Operand)?;
        let builds_nothing = match value {
            Expr::Call(call) => matches!(&call.expr, Expr::Var(function) if function.id == "namespace"),
            other => literal_path(other).is_some(),
        };
        if !(builds_nothing && matches!(target, Expr::Var(_))) {
            self.write("|__copy");
        }
        self.declare(target);
        Ok(())
    }

    fn target(&mut self, target: &Expr<'source>) -> Written {
        match unpacked(target) {
            Some(parts) => self.bracketed("(", parts, ",)", Self::target),
            None if let Expr::Var(name) = target => {
                self.write(name.id);
                Ok(())
            }
            None => self.expression(target, Binding::Postfix, Role::Operand),
        }
    }

    fn declare(&mut self, target: &Expr<'source>) {
        if let Expr::Var(name) = target {
            self.locals.insert(name.id);
        }
        unpacked(target).unwrap_or_default().iter().for_each(|part| self.declare(part));
    }

    fn separated<T>(&mut self, parts: &[T], mut write: impl FnMut(&mut Self, &T) -> Written) -> Written {
        parts.iter().enumerate().try_for_each(|(index, part)| {
            self.write(if index == 0 { "" } else { ", " });
            write(self, part)
        })
    }

    fn bracketed<T>(
        &mut self,
        open: &str,
        parts: &[T],
        close: &str,
        write: impl FnMut(&mut Self, &T) -> Written,
    ) -> Written {
        self.write(open);
        self.separated(parts, write)?;
        self.write(close);
        Ok(())
    }
}

/// The parts of a target such as `key, value`.
fn unpacked<'a, 'source>(target: &'a Expr<'source>) -> Option<&'a [Expr<'source>]> {
    match target {
        Expr::List(list) => Some(&list.items),
        Expr::Tuple(tuple) => Some(&tuple.items),
        _ => None,
    }
}
