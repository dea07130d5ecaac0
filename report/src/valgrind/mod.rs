//! The parsers for Valgrind's text and XML logs, and the code that they share.

pub(crate) mod dangling;
pub(crate) mod object;

mod crash;
mod history;
mod kinds;
mod summary;
mod text;
mod text_line;
mod trouble;
mod xml;
mod xml_repair;

pub(crate) use text::Text;
pub(crate) use xml::Document;
