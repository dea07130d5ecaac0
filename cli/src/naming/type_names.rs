//! Splits and shortens the names that rustc gives to types and generic functions in debug information.

const STANDARD_CRATES: [&str; 3] = ["core::", "alloc::", "std::"];
pub const GLOBAL: &str = "alloc::alloc::Global";
/// Arguments that a program does not write, as they are the defaults.
const DEFAULTS: [&str; 2] = [", Global>", ", RandomState>"];

/// Splits `path<A, B>` into `path` and its generic arguments.
pub fn split(name: &str) -> (&str, Vec<&str>) {
    let Some((path, list)) = name.strip_suffix('>').and_then(|it| it.split_once('<')) else {
        return (name, Vec::new());
    };
    let (mut arguments, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, character) in list.char_indices() {
        match character {
            '<' | '(' | '[' => depth += 1,
            '>' if list[..at].ends_with('-') => {}
            '>' | ')' | ']' => depth -= 1,
            ',' if depth == 0 => {
                arguments.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    arguments.push(list[start..].trim());
    (path, arguments)
}

/// Removes the module paths of the standard library's types, and their default arguments.
pub fn shorten(name: &str) -> String {
    let is_in_path = |it: char| it.is_alphanumeric() || "_:{}#".contains(it);
    let pieces = name.split_inclusive(|it| !is_in_path(it)).map(|piece| {
        let is_standard = STANDARD_CRATES.iter().any(|it| piece.starts_with(it));
        if is_standard { piece.rsplit("::").next().unwrap_or(piece) } else { piece }
    });
    DEFAULTS.iter().fold(pieces.collect(), |name: String, it| name.replace(it, ">"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outer_list_is_split() {
        let arguments = ["(u8, [a::B<u8, u16>; 2])", "fn(u8, u8) -> u8", "C"];
        assert_eq!(split(&format!("new<{}>", arguments.join(", "))), ("new", arguments.into()));
    }

    #[test]
    fn only_the_standard_librarys_paths_are_removed() {
        let name = "Vec<std::collections::hash::map::HashMap<alloc::string::String, my_std::Global, \
                    std::hash::random::RandomState, alloc::alloc::Global>>";
        assert_eq!(shorten(name), "Vec<HashMap<String, my_std::Global>>");
    }
}
