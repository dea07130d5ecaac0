fn main() {
    let block = grindmark::memcheck::Block::new(&0u64, "word");
    block.discard();
    block.discard();
}
