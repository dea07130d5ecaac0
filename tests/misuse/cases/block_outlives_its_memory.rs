fn main() {
    let buffer = vec![0u8; 64];
    let _block = grindmark::memcheck::Block::new(&buffer[..], "buffer");
    drop(buffer);
}
