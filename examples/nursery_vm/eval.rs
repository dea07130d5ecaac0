//! The interpreter. Any allocation can move any object, so values wait on `stack`.

use crate::bug::Bug;
use crate::heap::Heap;
use crate::object::{CLOSURE, Class, FRAME, Object, STRING, Value};
use crate::reader::{Expr, Program};

// A closure's slots.
const CODE: usize = 0;
const SCOPE: usize = 1;

pub struct Vm<'p> {
    program: &'p Program,
    pub heap: Heap,
    /// The roots: the globals, then the frames and operands of the calls in progress.
    pub stack: Vec<Value>,
    /// The string that was printed last. It is not a root, so a collection must clear it.
    pub last_printed: Option<Object>,
}

impl<'p> Vm<'p> {
    pub fn new(program: &'p Program, globals: &[Value], heap: Heap) -> Self {
        let mut stack = globals.to_vec();
        // The extra nil is the top level's frame.
        stack.resize(program.globals.len() + 1, Value::NIL);
        Self { program, heap, stack, last_printed: None }
    }

    pub fn run(mut self) -> Heap {
        for expr in &self.program.main {
            self.eval(expr, self.program.globals.len());
        }
        self.heap
    }

    /// `frame` is the place on the stack of the current frame.
    fn eval(&mut self, expr: &Expr, frame: usize) -> Value {
        match expr {
            Expr::Constant(value) => *value,
            Expr::Text(text) => self.string(text),
            Expr::Global(global) => self.stack[*global],
            Expr::Local { up, slot } => {
                let frame = (0..*up).fold(self.stack[frame], |frame, _| frame.object().slot(0));
                frame.object().slot(*slot)
            }
            Expr::Define(global, value) => {
                self.stack[*global] = self.eval(value, frame);
                Value::NIL
            }
            Expr::If(parts) => {
                let is_true = self.eval(&parts[0], frame) != Value::NIL;
                self.eval(&parts[if is_true { 1 } else { 2 }], frame)
            }
            Expr::Lambda(code) => {
                self.stack.extend([Value::int(*code as i64), self.stack[frame]]);
                self.object(CLOSURE, self.stack.len() - 2)
            }
            Expr::Builtin(builtin, operands) => {
                let base = self.push_all(operands, frame);
                let result = self.builtin(*builtin, base);
                self.stack.truncate(base);
                result
            }
            Expr::Phase(label, body) => self.phase(label, body, frame),
            Expr::Call(callee, arguments) => self.call(callee, arguments, frame),
        }
    }

    /// Returns where on the stack the values start.
    fn push_all(&mut self, exprs: &[Expr], frame: usize) -> usize {
        let base = self.stack.len();
        for expr in exprs {
            let value = self.eval(expr, frame);
            self.stack.push(value);
        }
        base
    }

    fn call(&mut self, callee: &Expr, arguments: &[Expr], frame: usize) -> Value {
        let base = self.push_all(std::slice::from_ref(callee), frame);
        let mut closure = self.stack[base].object();
        self.push_all(arguments, frame);
        if !Bug::MissedRoot.is_planted() {
            // An argument may have caused a collection, which updates only the stack's copy.
            closure = self.stack[base].object();
        }
        let code = closure.slot(CODE).as_int(); // missed-root

        self.stack[base] = self.stack[base].object().slot(SCOPE);
        let new_frame = self.object(FRAME, base);
        self.stack.push(new_frame);
        let body = &self.program.functions[code as usize];
        let result = body.iter().fold(Value::NIL, |_, expr| self.eval(expr, base));
        self.stack.truncate(base);
        result
    }

    /// `(phase LABEL BODY...)` runs the body, and then says that it is done.
    fn phase(&mut self, label: &Expr, body: &[Expr], frame: usize) -> Value {
        let (base, mut label) = (self.stack.len(), self.eval(label, frame));
        if !Bug::LateRead.is_planted() {
            self.stack.push(label);
        }
        self.push_all(body, frame);
        if !Bug::LateRead.is_planted() {
            label = self.stack[base];
        }
        self.stack.truncate(base);
        println!("phase {} is done", char::from(label.object().byte(0))); // late-read
        Value::NIL
    }

    /// Makes an object of the values on the stack from `base` up, and pops them.
    #[track_caller]
    pub fn object(&mut self, class: Class, base: usize) -> Value {
        let object = self.alloc(class, 8 + 8 * (self.stack.len() - base));
        self.stack.drain(base..).enumerate().for_each(|(slot, it)| object.set_slot(slot, it));
        object.into()
    }

    #[track_caller]
    pub fn string(&mut self, text: &str) -> Value {
        let string = self.alloc(STRING, 8 + text.len());
        text.bytes().enumerate().for_each(|(index, byte)| string.set_byte(index, byte));
        string.into()
    }

    /// Out of line, so that `eval` compiles the same with the tracker or without.
    #[inline(never)]
    #[track_caller]
    pub fn alloc(&mut self, class: Class, size: usize) -> Object {
        let collections = self.heap.collections;
        let object = self.heap.alloc(class, size, &mut self.stack);
        if self.heap.collections != collections {
            self.last_printed = None;
        }
        object
    }
}
