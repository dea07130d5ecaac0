//! Heap blocks are named by their Rust types and fields, and never wrongly.
//!
//! `GRIND_PROGRAMS=N` generates N programs in place of one.

mod common;

use std::fmt::Write;
use std::fs;

use common::{grind_with, in_project, project};
use fastrand::Rng;

const CASES: usize = 120;

/// `@` stands for a type's name, and `$` for an expression that makes a value of it.
struct Container {
    name: &'static str,
    ways: &'static [&'static str],
    /// An expression for one element of `it`, and that element's part of the path to a field.
    element: Option<(&'static str, &'static str)>,
}

const CONTAINERS: [Container; 9] = [
    Container {
        name: "Box<@>",
        ways: &["Box::new($)", "bb(Box::new($)).clone()"],
        element: Some(("(*it)", "")),
    },
    Container {
        name: "Vec<@>",
        ways: &[
            "vec![$, $, $]",
            "vec![$; 3]",
            "Vec::from([$, $, $])",
            "(0..bb(4)).map(|_| $).collect::<Vec<_>>()",
            "bb(vec![$; 3]).clone()",
            "bb(&[$, $, $][..]).to_vec()",
            "{ let mut all = Vec::new(); for _ in 0..bb(9) { all.push($) } all }",
        ],
        element: Some(("it[2]", "[2]")),
    },
    Container { name: "Rc<@>", ways: &["Rc::new($)"], element: Some(("(*it)", "")) },
    Container {
        name: "Arc<Mutex<@>>",
        ways: &["Arc::new(Mutex::new($))"],
        element: Some(("(*it.lock().unwrap())", "")),
    },
    Container {
        name: "VecDeque<@>",
        ways: &[
            "(0..bb(4)).map(|_| $).collect::<VecDeque<_>>()",
            "{ let mut all = VecDeque::new(); for _ in 0..bb(3) { all.push_back($) } all }",
        ],
        element: Some(("it[1]", "[_]")),
    },
    Container {
        name: "HashMap<u32, @>",
        ways: &[
            "HashMap::from([(1u32, $)])",
            "{ let mut all = HashMap::new(); all.insert(1u32, $); all }",
            "(0..bb(3u32)).map(|key| (key, $)).collect::<HashMap<_, _>>()",
        ],
        element: Some(("it[&1]", "[_]")),
    },
    Container {
        name: "BTreeMap<u32, @>",
        ways: &[
            "{ let mut all = BTreeMap::new(); all.insert(1u32, $); all }",
            "(0..bb(3u32)).map(|key| (key, $)).collect::<BTreeMap<_, _>>()",
        ],
        element: Some(("it[&1]", "[_]")),
    },
    Container {
        name: "String",
        ways: &[
            "format!(\"{}\", bb(1))",
            "bb(\"text\").to_string()",
            "bb(String::from(\"text\")).clone()",
            "bb(\"text\").chars().collect::<String>()",
            "bb([\"a\", \"b\"]).join(\",\")",
        ],
        element: None,
    },
    Container {
        name: "CString",
        ways: &[
            "CString::new(bb(\"text\")).unwrap()",
            "bb(c\"text\").to_owned()",
            "bb(CString::new(\"text\").unwrap()).clone()",
        ],
        element: None,
    },
];

struct Type {
    name: String,
    value: String,
    /// Such as `.b1.0`. An enum has none.
    fields: Vec<String>,
}

/// Declares types in pairs that have one layout and different names.
fn declare_types(random: &mut Rng, source: &mut String) -> Vec<Type> {
    let mut types = Vec::new();
    for pair in 0..4 {
        let numbers = Vec::from_iter(
            (0..random.usize(2..5)).map(|_| random.choice(["u8", "u32", "u64"]).unwrap()),
        );
        for twin in ["a", "b"] {
            let name = format!("{}{pair}", twin.to_uppercase());
            let each = |form: &dyn Fn(usize, &str) -> String| {
                String::from_iter(numbers.iter().enumerate().map(|(at, it)| form(at, it)))
            };
            let (declaration, value) = match pair {
                0 => (
                    format!("enum {name} {{ Full({}), Empty }}", each(&|_, it| format!("{it},"))),
                    format!("{name}::Full({})", each(&|_, _| "1,".into())),
                ),
                _ => (
                    format!("struct {name} {{ {} }}", each(&|at, it| format!("{twin}{at}: {it},"))),
                    format!("{name} {{ {} }}", each(&|at, _| format!("{twin}{at}: 1,"))),
                ),
            };
            writeln!(source, "#[derive(Clone)] {declaration}").unwrap();
            let fields = Vec::from_iter(
                (0..numbers.len()).filter(|_| pair > 0).map(|at| format!(".{twin}{at}")),
            );
            if pair == 1 {
                let fields =
                    fields.iter().map(|it| format!(".1{it}")).chain([".0".into()]).collect();
                types.push(Type {
                    name: format!("(u16, it::{name})"),
                    value: format!("(1u16, {value})"),
                    fields,
                });
            }
            types.push(Type { name: format!("it::{name}"), value, fields });
        }
    }
    types
}

/// Returns a program, and the type and the field that each of its cases misuses.
fn generate(seed: u64) -> (String, Vec<(String, Option<String>)>) {
    let mut random = Rng::with_seed(seed);
    let mut source = "#![allow(unused)]\nuse std::{collections::*, ffi::CString, hint::black_box as bb, rc::Rc, sync::*};\n".to_owned();
    let types = declare_types(&mut random, &mut source);
    let mut expected = Vec::new();
    for case in 0..CASES {
        let (container, item) =
            (random.choice(&CONTAINERS).unwrap(), random.choice(&types).unwrap());
        let (way, name) =
            (random.choice(container.ways).unwrap(), container.name.replace('@', &item.name));
        let mut made = way.replace('$', &format!("bb({})", item.value));
        // The compiler merges such functions for the two types of a pair.
        if random.u8(..8) == 0 {
            writeln!(
                source,
                "#[inline(never)] fn make_{case}() -> {} {{ {made} }}",
                name.replace("it::", "")
            )
            .unwrap();
            made = format!("make_{case}()");
        }
        let field = container.element.zip(random.choice(&item.fields)).filter(|_| random.bool());
        let bug = match field {
            Some(((element, _), field)) => format!(
                "let stale = bb(&raw const {element}{field}); drop(it); bb(unsafe {{ stale.read_volatile() }});"
            ),
            None => "std::mem::forget(it);".into(),
        };
        writeln!(
            source,
            "#[inline(never)] fn case_{case}() {{ bb({case}); let it = bb({made}); {bug} }}"
        )
        .unwrap();
        expected.push((
            name,
            field.map(|((_, part), field)| format!("{part}{field}").trim_start_matches('.').into()),
        ));
    }
    let calls = String::from_iter((0..CASES).map(|it| format!("case_{it}();\n")));
    (format!("{source}fn main() {{\n{calls}bb([0usize; 4096]); }}"), expected)
}

/// Asserts that nothing is named wrongly. Returns the shares of the types and of the fields that are named.
fn named_shares(profile: &str) -> [f64; 2] {
    let mut counts = [[0.0; 2]; 2];
    for seed in 0..std::env::var("GRIND_PROGRAMS").map_or(1, |it| it.parse().unwrap()) {
        let profiles = "[profile.release]\ndebug = 2\n[profile.lines]\ninherits = 'dev'\ndebug = 'line-tables-only'";
        let (root, (source, expected)) = (project(profiles, ""), generate(seed));
        fs::write(root.join("src/main.rs"), source).unwrap();
        let ran = grind_with(&format!("run --profile {profile}"), in_project(&root));
        let findings = ran.json["findings"].as_array().expect(&ran.stderr);
        assert!(findings.len() > CASES * 9 / 10, "{}", ran.stderr);
        for finding in findings {
            let mut functions = finding["stack"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|it| it["function"].as_str());
            let case: usize =
                functions.find_map(|it| it.strip_prefix("it::case_")?.parse().ok()).unwrap();
            let (name, field) = &expected[case];
            let pairs = [
                (finding["object"].as_str(), Some(&**name)),
                (finding["block"]["part"].as_str(), field.as_deref()),
            ];
            for ((given, wanted), [named, all]) in pairs.into_iter().zip(&mut counts) {
                assert!(
                    given.is_none() || given == wanted,
                    "case {case} of {}: {given:?} for {wanted:?}",
                    root.display()
                );
                *named += f64::from(given.is_some());
                *all += f64::from(wanted.is_some());
            }
        }
    }
    let shares = counts.map(|[named, all]| named / all);
    println!("{profile}: types and fields named: {shares:.3?}");
    shares
}

#[test]
fn a_debug_build_has_its_types_and_fields() {
    assert!(named_shares("dev").iter().all(|&it| it >= 0.95));
}

#[test]
fn a_release_build_has_most_and_none_that_is_wrong() {
    assert!(named_shares("release")[0] >= 0.85);
}

#[test]
fn line_tables_give_types_and_no_fields() {
    let [types, fields] = named_shares("lines");
    assert!(types >= 0.95 && fields == 0.0);
}

#[test]
fn errors_leaks_and_origins_are_typed_in_every_format() {
    let source = "use std::{cell::RefCell, hint::black_box, rc::Rc};
        struct Sample { time: u64, value: u64 }
        struct Node(Option<Rc<RefCell<Node>>>);
        #[test] fn stale() {
            let samples = Vec::from_iter((0..4).map(|time| Sample { time, value: 0 }));
            let stale = black_box(&raw const samples[2].value);
            drop(samples);
            black_box(unsafe { stale.read_volatile() });
        }
        #[test] fn cycle() {
            let node = Rc::new(RefCell::new(Node(None)));
            node.borrow_mut().0 = Some(node.clone());
        }
        #[test] fn unset() {
            let numbers = black_box(Vec::<u32>::with_capacity(4));
            if unsafe { numbers.as_ptr().read_volatile() } == 7 { println!() }
        }";
    let root = project("", source);
    let ran =
        grind_with("test --lib --emit=sarif=s --emit=junit=j --emit=github=g", in_project(&root));
    for file in ["s", "j", "g"] {
        assert!(fs::read_to_string(root.join(file)).unwrap().contains("it::Sample"), "{file}");
    }
    ran.says("Vec<it::Sample>[2].value, which was freed")
        .says("1 Rc<RefCell<it::Node>> leaked")
        .says("from Vec<u32>");
    assert_eq!(ran.finding_of("stale")["block"]["part"], "[2].value");
    assert!(!ran.stderr.contains("held across"), "{}", ran.stderr);
}

#[test]
fn a_block_that_may_be_of_another_type_has_no_name() {
    let source = "use std::{hint::black_box as bb, mem::forget};
        #[derive(Clone, Copy, Default)] struct A(u64, u64);
        #[derive(Clone, Copy, Default)] struct B(u64, u64);
        trait Boxed { fn boxed(&self) -> *mut u8; }
        impl Boxed for A { #[inline(never)] fn boxed(&self) -> *mut u8 { Box::into_raw(Box::new(*self)).cast() } }
        impl Boxed for B { #[inline(never)] fn boxed(&self) -> *mut u8 { Box::into_raw(Box::new(*self)).cast() } }
        #[test] fn a_method() { bb(1); bb(bb(A::default()).boxed()); }
        #[test] fn b_method() { bb(2); bb(bb(B::default()).boxed()); }
        #[test] fn a_pointer() { bb(3); let call = bb(A::boxed as fn(&A) -> _); bb(call(&A::default())); }
        #[test] fn b_pointer() { bb(4); let call = bb(B::boxed as fn(&B) -> _); bb(call(&B::default())); }
        #[test] fn b_cyclic() { forget(bb(std::rc::Rc::new_cyclic(|_| B::default()))); }
        #[test] fn b_collected_in_place() {
            let all = Vec::from_iter(bb(vec![A::default(); 3]).into_iter().map(|it| B(it.1, it.0)));
            let stale = bb(&raw const all[1].1);
            drop(all);
            bb(unsafe { stale.read_volatile() });
        }";
    let root = project("", source);
    for profile in ["dev", "release"] {
        let ran = grind_with(&format!("test --lib --profile {profile}"), in_project(&root));
        let named = Vec::from_iter(
            ran.each("findings", "test").into_iter().zip(ran.each("findings", "object")),
        );
        assert_eq!(named.len(), 6, "{}", ran.stderr);
        for (test, object) in named {
            let ending = format!("<it::{}>", test[..1].to_uppercase());
            assert!(
                object.is_empty() || object.ends_with(&ending),
                "{profile}: {object} in {test}"
            );
        }
    }
}
