//! Bounds on a template's shape. Parsing, compiling and dropping all recurse, so these are checked first.

use minijinja::machinery::{Token, tokenize};

const MOST_OPERATORS: usize = 200;
const DEEPEST_BRACKETS: usize = 12;
const DEEPEST_BLOCKS: usize = 40;

pub(super) fn check(source: &str) -> Result<(), String> {
    let (mut operators, mut brackets, mut starts_tag) = (0, 0_usize, false);
    let mut in_set = false;
    // For each open block, the levels that it takes: every `elif` nests in the branch before it.
    let mut blocks: Vec<usize> = Vec::new();
    // A token that cannot be read ends the parse too, with a better message.
    for (token, _) in tokenize(source, false, super::syntax()).map_while(Result::ok) {
        match token {
            Token::VariableStart | Token::BlockStart => (operators, brackets, in_set) = (0, 0, false),
            Token::Ident(keyword) if starts_tag => match keyword {
                "elif" => blocks.last_mut().into_iter().for_each(|levels| *levels += 1),
                "do" | "else" | "break" | "continue" => {}
                _ if keyword.starts_with("end") => drop(blocks.pop()),
                _ => {
                    in_set = keyword == "set";
                    blocks.push(1);
                }
            },
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                brackets += 1;
                operators += 1;
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                brackets = brackets.saturating_sub(1)
            }
            // `{% set x = … %}` opens no block.
            Token::Assign if brackets == 0 && in_set => {
                in_set = false;
                blocks.pop();
            }
            Token::Ident("not" | "and" | "or" | "if" | "is" | "in") => operators += 1,
            Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::Comma | Token::Colon => {}
            Token::Int(_) | Token::Int128(_) | Token::Float(_) | Token::TemplateData(_) => {}
            Token::VariableEnd | Token::BlockEnd => {}
            _ => operators += 1,
        }
        starts_tag = matches!(token, Token::BlockStart);
        if operators > MOST_OPERATORS {
            return Err(format!("one expression has more than {MOST_OPERATORS} operators"));
        } else if brackets > DEEPEST_BRACKETS {
            return Err(format!("brackets are nested more than {DEEPEST_BRACKETS} deep"));
        } else if blocks.iter().sum::<usize>() > DEEPEST_BLOCKS {
            return Err(format!("blocks and `elif`s are nested more than {DEEPEST_BLOCKS} deep"));
        }
    }
    Ok(())
}
