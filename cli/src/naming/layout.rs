//! Reads a type's size and fields from debug information, and finds the field at an offset in a block.

use std::ops::Range;

use super::code::{Call, Code, Entry};
use super::type_names;

/// Types of the standard library whose fields mean nothing to a user. A path to a field stops at them.
const OPAQUE: [&str; 16] = [
    "String",
    "CString",
    "PathBuf",
    "Vec",
    "VecDeque",
    "BinaryHeap",
    "HashMap",
    "HashSet",
    "BTreeMap",
    "BTreeSet",
    "Rc",
    "Arc",
    "Weak",
    "NonNull",
    "Atomic",
    "alloc::boxed::Box",
];
/// Types that only wrap a value. A path goes straight through them.
const TRANSPARENT: [&str; 10] = [
    "RefCell",
    "Cell",
    "UnsafeCell",
    "Mutex",
    "RwLock",
    "ManuallyDrop",
    "MaybeUninit",
    "MaybeDangling",
    "RcInner",
    "ArcInner",
];
const WRAPPED_FIELDS: [&str; 3] = ["value", "data", "0"];
const MOST_LEVELS: u32 = 16;

pub struct Shape {
    size: u64,
    inside: Inside,
}

enum Inside {
    /// Each field's offset, and its part of a path, such as `.next`. That is empty for a wrapped value.
    Fields(Vec<(u64, String, Shape)>),
    Elements(Box<Shape>),
}

/// Returns the shape of a function's first generic argument. Line tables alone have no shapes.
pub fn of_argument(code: &Code<'_>, call: &Call) -> Option<Shape> {
    let is_argument = |it: &Entry<'_, '_>| it.raw.tag() == gimli::DW_TAG_template_type_parameter;
    let argument = code
        .entry(call.entry?)?
        .with_origins()
        .find_map(|it| it.descendants(1).into_iter().find(is_argument))?;
    Shape::read(&argument.follow(gimli::DW_AT_type)?, MOST_LEVELS)
}

impl Shape {
    fn read(entry: &Entry<'_, '_>, levels: u32) -> Option<Self> {
        let inner =
            |it: &Entry<'_, '_>| Self::read(&it.follow(gimli::DW_AT_type)?, levels.checked_sub(1)?);
        let (tag, children) = (entry.raw.tag(), entry.descendants(1));
        if tag == gimli::DW_TAG_array_type {
            let (count, element) = (children.first()?.number(gimli::DW_AT_count)?, inner(entry)?);
            let size = count.checked_mul(element.size)?;
            return Some(Self { size, inside: Inside::Elements(Box::new(element)) });
        }
        let pointer_size = (tag == gimli::DW_TAG_pointer_type).then_some(size_of::<usize>() as u64);
        let size = entry.number(gimli::DW_AT_byte_size).or(pointer_size)?;
        let name = entry.name().unwrap_or_default();
        let is_one_of = |names: &[&str]| names.contains(&type_names::split(&name).0);
        let is_transparent = is_one_of(&TRANSPARENT);
        // Nothing says which variant of an enum or a union is in use. An enum's entry has no members of its own.
        let has_fields = !is_one_of(&OPAQUE)
            && !name.starts_with(['&', '*'])
            && (is_transparent || tag == gimli::DW_TAG_structure_type);
        let members =
            children.iter().filter(|it| has_fields && it.raw.tag() == gimli::DW_TAG_member);
        let field = |member: &Entry<'_, '_>| {
            let name = member.name()?;
            // A tuple's fields are called `__0` and so on.
            let name =
                name.strip_prefix("__").filter(|it| it.parse::<u32>().is_ok()).unwrap_or(&name);
            let step = match is_transparent {
                true => WRAPPED_FIELDS.contains(&name).then(String::new)?,
                false => format!(".{name}"),
            };
            Some((
                member.number(gimli::DW_AT_data_member_location).unwrap_or(0),
                step,
                inner(member)?,
            ))
        };
        Some(Self { size, inside: Inside::Fields(members.filter_map(field).collect()) })
    }

    /// Returns the path to the innermost field that has all of `bytes`, such as `.points[2].x`.
    fn path(&self, bytes: Range<u64>) -> String {
        match &self.inside {
            Inside::Elements(element) => element.path_in_array(bytes),
            Inside::Fields(fields) => {
                let field =
                    fields.iter().find(|it| it.0 <= bytes.start && bytes.end <= it.0 + it.2.size);
                field.map_or(String::new(), |(start, step, shape)| {
                    step.clone() + &shape.path(bytes.start - start..bytes.end - start)
                })
            }
        }
    }

    fn path_in_array(&self, bytes: Range<u64>) -> String {
        let Some(index) = bytes.start.checked_div(self.size) else { return String::new() };
        let within = bytes.start - index * self.size..bytes.end - index * self.size;
        if within.end > self.size {
            String::new()
        } else {
            format!("[{index}]{}", self.path(within))
        }
    }
}

/// How a container lays out values of one shape in its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    One,
    Array,
    /// An array in which a position says nothing about an index, as in a ring buffer.
    Slots,
    /// hashbrown's table: pairs of a key and a value, and then their control bytes.
    Table,
    /// One node of a B-tree.
    Node,
}

impl Arrangement {
    /// Whether `blocks` blocks can have `size` bytes in all.
    pub fn fits(self, shape: &Shape, size: u64, blocks: u64) -> bool {
        match self {
            Self::One | Self::Node => shape.size.checked_mul(blocks) == Some(size),
            Self::Array | Self::Slots => size.is_multiple_of(shape.size),
            Self::Table => blocks > 1 || pairs_in_table(shape, size).is_some(),
        }
    }

    /// Returns the path to the field that has `bytes` of the block, such as `[2].value`. `[_]` stands for a
    /// position that is not an index. The field is then one of a map's values.
    pub fn part(self, shape: &Shape, size: u64, bytes: Range<u64>) -> Option<String> {
        let after_index = |path: &str| Some(path.split_once(']')?.1.to_owned());
        let in_any =
            |field: Option<String>| Some(format!("[_]{}", field.filter(|it| !it.is_empty())?));
        let path = match self {
            Self::One => shape.path(bytes),
            Self::Array => shape.path_in_array(bytes),
            Self::Slots => in_any(after_index(&shape.path_in_array(bytes)))?,
            Self::Table => {
                let pairs = pairs_in_table(shape, size).filter(|it| it.contains(&bytes.start))?;
                let path = after_index(
                    &shape.path_in_array(bytes.start - pairs.start..bytes.end - pairs.start),
                )?;
                in_any(path.strip_prefix(".1").map(Into::into))?
            }
            Self::Node => {
                let path = shape.path(bytes);
                in_any(after_index(path.trim_start_matches(".data").strip_prefix(".vals")?))?
            }
        };
        Some(path.trim_start_matches('.').to_owned()).filter(|it| !it.is_empty())
    }
}

/// Returns where the pairs are in a table of `size` bytes. The control bytes are aligned for the CPU's groups of
/// them, and have one group more than there are pairs.
fn pairs_in_table(pair: &Shape, size: u64) -> Option<Range<u64>> {
    let mut layouts = (1..48).flat_map(|power| [16, 8].map(|group| (1u64 << power, group)));
    layouts.find_map(|(count, group)| {
        let bytes = count.checked_mul(pair.size)?;
        let end = bytes.checked_next_multiple_of(group)?;
        (end.checked_add(count + group) == Some(size)).then_some(end - bytes..end)
    })
}
