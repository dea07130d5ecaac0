fn send(_: impl Send) {}

fn main() {
    send(grindmark::valgrind::disable_errors());
}
