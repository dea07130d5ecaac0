//! The functions that the language starts with.

use crate::bug::Bug;
use crate::eval::Vm;
use crate::object::{CLASS, Class, PAIR, Value};

#[derive(Clone, Copy)]
pub enum Builtin {
    Add,
    Subtract,
    Equal,
    Cons,
    Class,
    New,
    IsA,
    Get,
    Set,
    Concat,
    Print,
    Collect,
}

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "+" => Self::Add,
            "-" => Self::Subtract,
            "=" => Self::Equal,
            "cons" => Self::Cons,
            "class" => Self::Class,
            "new" => Self::New,
            "is-a" => Self::IsA,
            "get" => Self::Get,
            "set" => Self::Set,
            "concat" => Self::Concat,
            "print" => Self::Print,
            "collect" => Self::Collect,
            _ => return None,
        })
    }
}

fn truth(condition: bool) -> Value {
    if condition { Value::int(1) } else { Value::NIL }
}

fn show(value: Value) -> String {
    value.as_object().map_or_else(|| value.as_int().to_string(), |string| string.text())
}

impl Vm<'_> {
    /// The operands are on the stack from `base` up.
    pub fn builtin(&mut self, builtin: Builtin, base: usize) -> Value {
        let operand = |index: usize| self.stack.get(base + index).copied().unwrap_or(Value::NIL);
        let (a, b, c) = (operand(0), operand(1), operand(2));
        match builtin {
            Builtin::Add => Value::int(a.as_int() + b.as_int()),
            Builtin::Subtract => Value::int(a.as_int() - b.as_int()),
            Builtin::Equal => truth(a == b),
            Builtin::Cons => self.object(PAIR, base),
            Builtin::Class => self.class(base),
            Builtin::New => self.instance(base),
            Builtin::IsA => {
                let header_at = if Bug::Underrun.is_planted() { -1 } else { 0 };
                let class = (a.object().word(header_at) >> 16) as Class; // underrun
                truth(b.object().slot(0) == Value::int(class.into()))
            }
            Builtin::Get => a.object().slot(b.as_int() as usize), // missed-barrier
            Builtin::Set => {
                self.heap.store(a.object(), b.as_int() as usize, c);
                Value::NIL
            }
            Builtin::Concat => {
                let text: String = self.stack[base..].iter().map(|&it| show(it)).collect();
                let string = self.string(&text);
                if Bug::Overrun.is_planted() {
                    string.object().set_byte(text.len(), 0); // overrun
                }
                string
            }
            Builtin::Print => self.print(a),
            Builtin::Collect => {
                self.heap.collect(&mut self.stack, false);
                self.last_printed = self.last_printed.filter(|_| Bug::ReadAfterReset.is_planted());
                Value::NIL
            }
        }
    }

    /// `(class NAME FIELD...)`. All are strings.
    fn class(&mut self, base: usize) -> Value {
        let texts: Vec<String> = self.stack.drain(base..).map(show).collect();
        let number = self.heap.add_class(&texts[0], &texts[1..]);
        self.stack.extend([Value::int(number.into()), Value::int(texts.len() as i64 - 1)]);
        self.object(CLASS, base)
    }

    /// `(new CLASS FIELD...)`. Fields that are not given are nil.
    fn instance(&mut self, base: usize) -> Value {
        let class = self.stack[base].object();
        let (number, fields) = (class.slot(0).as_int(), class.slot(1).as_int() as usize);
        let instance = self.alloc(number as Class, 8 + 8 * fields);
        for field in 0..fields {
            match self.stack.get(base + 1 + field) {
                Some(&value) => instance.set_slot(field, value),
                None if Bug::Uninitialised.is_planted() => {}
                None => instance.set_slot(field, Value::NIL),
            }
        }
        instance.into()
    }

    /// Prints a line, with an empty one before it if the last was a heading.
    fn print(&mut self, line: Value) -> Value {
        let initial = self.last_printed.map(|last| last.byte(0)); // read-after-reset
        if initial == Some(b'#') {
            println!();
        }
        println!("{}", show(line));
        self.last_printed = line.as_object();
        Value::NIL
    }
}
