//! Turns source text into a tree, with every variable resolved.

use std::iter::Peekable;
use std::vec::IntoIter;

use crate::builtins::Builtin;
use crate::object::Value;

pub enum Expr {
    Constant(Value),
    Text(String),
    Global(usize),
    /// A slot in the frame that is `up` links from the current one.
    Local {
        up: usize,
        slot: usize,
    },
    Define(usize, Box<Expr>),
    If(Box<[Expr; 3]>),
    /// The number of its body in [`Program::functions`].
    Lambda(usize),
    Builtin(Builtin, Vec<Expr>),
    Phase(Box<Expr>, Vec<Expr>),
    Call(Box<Expr>, Vec<Expr>),
}

#[derive(Default)]
pub struct Program {
    pub main: Vec<Expr>,
    pub functions: Vec<Vec<Expr>>,
    pub globals: Vec<&'static str>,
}

struct Reader {
    tokens: Peekable<IntoIter<&'static str>>,
    /// The parameters of each enclosing lambda, innermost last.
    scopes: Vec<Vec<&'static str>>,
    program: Program,
}

/// `globals` are the variables that the host sets. Panics if the source is malformed.
pub fn read(source: &'static str, globals: &[&'static str]) -> Program {
    let program = Program { globals: globals.to_vec(), ..Program::default() };
    let mut reader = Reader { tokens: tokens(source).peekable(), scopes: Vec::new(), program };
    while reader.tokens.peek().is_some() {
        let expr = reader.expr();
        reader.program.main.push(expr);
    }
    reader.program
}

fn tokens(mut source: &'static str) -> IntoIter<&'static str> {
    let mut tokens = Vec::new();
    while let Some(first) = source.chars().next() {
        let len = match first {
            ';' => source.find('\n'),
            '"' => source[1..].find('"').map(|end| end + 2),
            _ => source.find(|it: char| it.is_whitespace() || "()".contains(it)),
        };
        let (token, rest) = source.split_at(len.unwrap_or(source.len()).max(1));
        tokens.extend(Some(token).filter(|_| first != ';' && !first.is_whitespace()));
        source = rest;
    }
    tokens.into_iter()
}

impl Reader {
    fn token(&mut self) -> &'static str {
        self.tokens.next().expect("the source ends inside a list")
    }

    /// Reads items up to a closing bracket.
    fn list<T>(&mut self, item: fn(&mut Self) -> T) -> Vec<T> {
        std::iter::from_fn(|| self.tokens.next_if_eq(&")").is_none().then(|| item(self))).collect()
    }

    fn expr(&mut self) -> Expr {
        match self.token() {
            "(" => self.form(),
            "nil" => Expr::Constant(Value::NIL),
            text if text.starts_with('"') => Expr::Text(text.trim_matches('"').into()),
            word => match word.parse() {
                Ok(number) => Expr::Constant(Value::int(number)),
                Err(_) => self.variable(word),
            },
        }
    }

    fn form(&mut self) -> Expr {
        let head = self.tokens.next_if(|&head| {
            matches!(head, "define" | "if" | "lambda" | "phase") || Builtin::named(head).is_some()
        });
        match head {
            Some("define") => {
                let name = self.token();
                Expr::Define(self.global(name), Box::new(self.list(Self::expr).remove(0)))
            }
            Some("if") => {
                Expr::If(self.list(Self::expr).try_into().ok().expect("`if` takes three"))
            }
            Some("phase") => Expr::Phase(Box::new(self.expr()), self.list(Self::expr)),
            Some("lambda") => {
                assert_eq!(self.token(), "(", "`lambda` takes a list of parameters");
                let parameters = self.list(Self::token);
                self.scopes.push(parameters);
                let body = self.list(Self::expr);
                self.scopes.pop();
                self.program.functions.push(body);
                Expr::Lambda(self.program.functions.len() - 1)
            }
            _ => match head.and_then(Builtin::named) {
                Some(builtin) => Expr::Builtin(builtin, self.list(Self::expr)),
                None => Expr::Call(Box::new(self.expr()), self.list(Self::expr)),
            },
        }
    }

    fn variable(&mut self, name: &'static str) -> Expr {
        let local = self.scopes.iter().rev().enumerate().find_map(|(up, scope)| {
            // A frame's slot 0 is its parent.
            Some(Expr::Local { up, slot: 1 + scope.iter().position(|&it| it == name)? })
        });
        local.unwrap_or_else(|| Expr::Global(self.global(name)))
    }

    fn global(&mut self, name: &'static str) -> usize {
        let globals = &mut self.program.globals;
        globals.iter().position(|&it| it == name).unwrap_or_else(|| {
            globals.push(name);
            globals.len() - 1
        })
    }
}
