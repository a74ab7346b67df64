//! A brief's Markdown, for a terminal. Nothing is hidden: a signer sees link targets and HTML as they are.

use console::{Style, Term};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// Piped, the brief stays as it was written.
pub(super) fn for_terminal(markdown: &str) -> String {
    let text = if Term::stdout().is_term() { render(markdown) } else { markdown.into() };
    text.trim_end().lines().map(|line| format!("{}\n", format!("  {line}").trim_end())).collect()
}

#[derive(Default)]
struct Page {
    text: String,
    /// What each line starts with, one entry for each quote, list item or code block around it.
    margins: Vec<String>,
    styles: Vec<Style>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    targets: Vec<String>,
}

fn render(markdown: &str) -> String {
    let (mut page, parser) = (Page::default(), Parser::new(markdown));
    let definitions =
        parser.reference_definitions().iter().map(|(_, definition)| &markdown[definition.span.clone()]);
    let definitions: String = definitions.map(|definition| format!("{definition}\n")).collect();
    for event in parser {
        match event {
            Event::Start(tag) => page.open(tag),
            Event::End(tag) => page.close(tag),
            Event::Code(code) => page.write(&code, page.style().cyan()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                page.write(&text, page.style())
            }
            Event::Rule => page.write("────────\n\n", Style::new().dim()),
            _ => page.end_line(),
        }
    }
    page.text + &definitions
}

impl Page {
    fn style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        for piece in text.split_inclusive('\n') {
            if self.text.is_empty() || self.text.ends_with('\n') {
                self.text += &self.margins.concat();
            }
            self.text += &style.apply_to(piece.trim_end_matches('\n')).to_string();
            self.text.extend(piece.ends_with('\n').then_some('\n'));
        }
    }

    fn end_line(&mut self) {
        self.text.extend((!self.text.is_empty() && !self.text.ends_with('\n')).then_some('\n'));
    }

    fn end_block(&mut self) {
        self.end_line();
        self.text.extend((self.lists.is_empty() && !self.text.ends_with("\n\n")).then_some('\n'));
    }

    fn open(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Heading { .. } => self.styles.push(self.style().bold().underlined()),
            Tag::Strong => self.styles.push(self.style().bold()),
            Tag::Emphasis => self.styles.push(self.style().italic()),
            Tag::BlockQuote(_) => self.margins.push("│ ".into()),
            Tag::CodeBlock(_) => self.margins.push("    ".into()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.targets.push(dest_url.to_string())
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let marker = number.map_or_else(|| "• ".into(), |number| format!("{number}. "));
                self.end_line();
                self.write(&marker, Style::new());
                self.margins.push(" ".repeat(marker.chars().count()));
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) | TagEnd::Strong | TagEnd::Emphasis => _ = self.styles.pop(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Item => _ = self.margins.pop(),
            TagEnd::List(_) => _ = self.lists.pop(),
            TagEnd::Link | TagEnd::Image => {
                let target = self.targets.pop().unwrap_or_default();
                self.write(&format!(" <{target}>"), Style::new().dim());
            }
            _ => {}
        }
        if !matches!(tag, TagEnd::Strong | TagEnd::Emphasis | TagEnd::Link | TagEnd::Image) {
            self.end_block();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_goes_and_nothing_that_it_says_is_hidden() {
        let brief = "# Terms\n\nPay **now** [here](http://pay.example) <!-- or not -->\n\n1. one\n   - inner\n2. two\n\n```\n*raw*\n```";
        assert_eq!(
            console::strip_ansi_codes(&render(brief)),
            "Terms\n\nPay now here <http://pay.example> <!-- or not -->\n\n1. one\n   • inner\n2. two\n\n    *raw*\n\n"
        );
    }
}
