//! Reads the output of Catch2's XML reporter.
//!
//! Its console reporter does not say where a test ends: it prints the same line for a section, and for each run of
//! a test that has several. The XML may be cut off, and may have a test's `printf` output between its elements.

use grindmark_report::Outcome;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, escape};

#[derive(Debug, PartialEq)]
pub struct Case {
    pub name: String,
    /// `None` if the test has not ended.
    pub outcome: Option<Outcome>,
    /// Each failure's place and text, and what the test printed.
    pub output: String,
}

pub fn cases(xml: &str) -> impl Iterator<Item = Case> {
    const START: &str = "<TestCase ";
    xml.match_indices(START).filter_map(|(at, _)| {
        let end = xml[at + 1..].find(START).map_or(xml.len(), |it| at + 1 + it);
        read_case(&xml[at..end])
    })
}

fn read_case(xml: &str) -> Option<Case> {
    let name = attribute(&tag(xml)?, "name")?;
    let result = xml.rfind("<OverallResult ").and_then(|at| tag(&xml[at..]));
    let outcome = result.map(|result| match attribute(&result, "success").as_deref() {
        Some("true") if attribute(&result, "skips").is_some_and(|it| it != "0") => Outcome::Ignored,
        Some("true") => Outcome::Passed,
        _ => Outcome::Failed,
    });
    let mut output = String::new();
    for line in xml.lines().skip(1).map(str::trim).take_while(|it| *it != "</TestCase>") {
        match tag(line) {
            Some(tag) => output.extend(heading(&tag)),
            None if line.starts_with("</") => {}
            None => output += &format!("  {}\n", escape::unescape(line).unwrap_or(line.into())),
        }
    }
    Some(Case { name, outcome, output })
}

/// Returns a line such as `a.cpp:9: CHECK` for an element that has a place in the source.
fn heading(tag: &BytesStart<'_>) -> Option<String> {
    let (file, line) = (attribute(tag, "filename")?, attribute(tag, "line")?);
    let what = attribute(tag, "type").or_else(|| attribute(tag, "name"));
    Some(format!("{file}:{line}: {}\n", what.as_deref().unwrap_or(tag.name().as_ref())))
}

/// Returns the tag that `xml` starts with.
fn tag(xml: &str) -> Option<BytesStart<'_>> {
    match Reader::from_str(xml).read_event().ok()? {
        Event::Start(tag) | Event::Empty(tag) => Some(tag),
        _ => None,
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(escape::unescape(&tag.try_get_attribute(name).ok()??.value).ok()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_ends_with_its_own_result_and_not_with_a_sections() {
        let xml = r#"<TestCase name="a &lt; b" filename="c.cpp" line="1">
            <Expression success="false" type="CHECK" filename="c.cpp" line="2">
              <Original>
                a &lt; b
              </Original>
            </Expression>
            <OverallResult success="false"/>
          </TestCase>
          <TestCase name="quits" filename="c.cpp" line="5">
            <Section name="later" filename="c.cpp" line="6">
              <OverallResults successes="1" failures="0"/>
            </Section>"#;
        let [first, second] = &Vec::from_iter(cases(xml))[..] else { panic!() };
        let (name, output) = ("a < b".into(), "c.cpp:2: CHECK\n  a < b\n".into());
        assert_eq!(*first, Case { name, outcome: Some(Outcome::Failed), output });
        assert_eq!(second.outcome, None);
    }
}
