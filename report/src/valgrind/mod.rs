//! Valgrind's two formats, and what they share.

mod crash;
mod kinds;
mod object;
mod summary;
mod text;
mod text_line;
mod xml;
mod xml_repair;

pub(crate) use text::Text;
pub(crate) use xml::read_xml;
