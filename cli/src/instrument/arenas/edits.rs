//! Finds the functions and calls in a Rust file, and edits its text without changing any line numbers.

use std::ops::Range;

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, FnArg, Item, Pat, Signature};

pub struct Source<'a> {
    text: &'a str,
    pub file: syn::File,
}

/// A function that has a body and is not test code.
pub struct Function<'a> {
    pub name: String,
    /// The type of the enclosing `impl` or the name of the trait, without spaces. Empty for a free function.
    pub owner: String,
    pub is_in_trait: bool,
    pub signature: &'a Signature,
    pub attributes: &'a [Attribute],
    /// The byte offset of the function's start, where an attribute can be inserted.
    pub start: usize,
    body: &'a Block,
    pub calls: Vec<Call>,
}

pub struct Call {
    /// The method's name, or the last segment of the called path.
    pub name: String,
    /// For a method call, the receiver expression with its spaces removed.
    pub receiver: Option<String>,
    pub whole: Range<usize>,
    /// The byte range of the called path, or of the method's name.
    pub callee: Range<usize>,
    pub arguments: Vec<Range<usize>>,
}

pub fn squeezed(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string().replace(' ', "")
}

fn range(node: &impl Spanned) -> Range<usize> {
    node.span().byte_range()
}

impl<'a> Source<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        Ok(Self {
            text,
            file: syn::parse_str(text).map_err(|error| format!("it can't be parsed: {error}"))?,
        })
    }

    pub fn functions(&self) -> Vec<Function<'_>> {
        let mut found = Vec::new();
        add_functions(&self.file.items, &mut found);
        found
    }

    /// Returns the text with `edits` applied. Each edit replaces a byte range, which is empty for an insertion.
    /// The ranges must not overlap. Insertions at the same offset keep their order.
    pub fn with(&self, mut edits: Vec<(Range<usize>, String)>) -> String {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut at) = (String::new(), 0);
        for (range, new) in edits {
            text.extend([&self.text[at..range.start], &new]);
            text.extend(self.text[range.clone()].matches('\n'));
            at = range.end;
        }
        text + &self.text[at..]
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| ["test", "cfg(test)"].contains(&&*squeezed(&it.meta)))
}

fn add_functions<'a>(items: &'a [Item], found: &mut Vec<Function<'a>>) {
    for item in items {
        match item {
            Item::Fn(it) if !is_for_tests(&it.attrs) => {
                found.push(Function::new(String::new(), false, &it.attrs, &it.sig, &it.block, it));
            }
            Item::Mod(it) if !is_for_tests(&it.attrs) => {
                it.content.iter().for_each(|(_, items)| add_functions(items, found))
            }
            Item::Impl(block) => {
                for item in &block.items {
                    let syn::ImplItem::Fn(it) = item else { continue };
                    let (owner, is_in_trait) = (squeezed(&block.self_ty), block.trait_.is_some());
                    found.push(Function::new(
                        owner,
                        is_in_trait,
                        &it.attrs,
                        &it.sig,
                        &it.block,
                        it,
                    ));
                }
            }
            Item::Trait(block) => {
                for item in &block.items {
                    let syn::TraitItem::Fn(it @ syn::TraitItemFn { default: Some(body), .. }) =
                        item
                    else {
                        continue;
                    };
                    found.push(Function::new(
                        block.ident.to_string(),
                        true,
                        &it.attrs,
                        &it.sig,
                        body,
                        it,
                    ));
                }
            }
            _ => {}
        }
    }
}

impl<'a> Function<'a> {
    fn new(
        owner: String,
        is_in_trait: bool,
        attributes: &'a [Attribute],
        signature: &'a Signature,
        body: &'a Block,
        whole: &impl Spanned,
    ) -> Self {
        let mut calls = Calls(Vec::new());
        calls.visit_block(body);
        let (name, start) = (signature.ident.to_string(), range(whole).start);
        Self { name, owner, is_in_trait, signature, attributes, start, body, calls: calls.0 }
    }

    pub fn calls_to(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |it| is_wanted(&it.name))
    }

    pub fn has_call(&self, names: &[&str]) -> bool {
        self.calls.iter().any(|it| names.contains(&&*it.name))
    }

    /// Returns the name and type of each parameter after `self`. The name is empty for a destructuring pattern.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let typed = self.signature.inputs.iter().filter_map(|it| match it {
            FnArg::Typed(it) => Some(it),
            FnArg::Receiver(_) => None,
        });
        let name = |pattern: &Pat| {
            if let Pat::Ident(it) = pattern { it.ident.to_string() } else { String::new() }
        };
        typed.map(|it| (name(&it.pat), squeezed(&it.ty))).collect()
    }

    /// Returns the return type as one line of text, such as `-> usize`, or an empty string if there is none.
    pub fn result(&self) -> String {
        self.signature.output.to_token_stream().to_string()
    }

    /// Returns an edit that inserts `text` at the start of the body.
    pub fn before(&self, text: impl Into<String>) -> (Range<usize>, String) {
        let at = self.body.brace_token.span.open().byte_range().end;
        (at..at, text.into())
    }

    /// Returns an edit that inserts `text` at the end of the body.
    pub fn after(&self, text: impl Into<String>) -> (Range<usize>, String) {
        let at = self.body.brace_token.span.close().byte_range().start;
        (at..at, text.into())
    }
}

struct Calls(Vec<Call>);

impl Visit<'_> for Calls {
    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(path) = &*call.func {
            let name = path.path.segments.last().map(|it| it.ident.to_string()).unwrap_or_default();
            let arguments = call.args.iter().map(range).collect();
            self.0.push(Call {
                name,
                receiver: None,
                whole: range(call),
                callee: range(path),
                arguments,
            });
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.0.push(Call {
            name: call.method.to_string(),
            receiver: Some(squeezed(&call.receiver)),
            whole: range(call),
            callee: range(&call.method),
            arguments: call.args.iter().map(range).collect(),
        });
        visit::visit_expr_method_call(self, call);
    }
}
