use grindmark::valgrind::{self, Contents, Pool};

fn main() {
    let kept = Box::new([7u8; 64]);
    valgrind::malloclike_block(&kept[..8], 0, Contents::Zeroed);
    valgrind::resize_block(&kept[..], 8, 0);
    valgrind::freelike_block(kept.as_ptr(), 0);
    let _ = Pool::with_auto_free(0, Contents::Zeroed);
}
