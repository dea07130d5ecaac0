//! The temporary changes that make a leak search give correct results, and how they are undone.
//!
//! 1. Only the chunks of objects that can leak stay in place. All other chunks are moved away, so a heap block
//!    with no such object is searched as if it held no region.
//! 2. The pages of mappings and statics that hold such objects stop being roots (`pages.rs`).
//! 3. The search would now miss the other bytes of those pages, and of the heap blocks that hold such objects.
//!    So the pointers in those bytes are copied to a table that the search does scan.

use core::mem::forget;

use super::pages::HiddenPages;
use super::{Frozen, bytes_of, mark, ranges, say_no_proc};
use crate::Tool;
use crate::request::tell;
use crate::support::table::Table;
use crate::sys::codes;
use crate::sys::os::OwnMemory;
use crate::tracker::backend::memcheck::mirror::chunk_size;
use crate::tracker::backend::memcheck::probe;
use crate::tracker::ledger::{Extent, Searched};

const WORD: usize = size_of::<usize>();
/// No block lies in the first page, so a smaller value can't be a pointer.
const LOWEST_POINTER: usize = 4096;

/// How many words of [`Preparation::spots`] are left unused at each end. Freeing a chunk there marks its red
/// zones inaccessible, and this margin keeps them from reaching into a neighbouring mapping.
const MARGIN: usize = (1 << 16) / WORD;

#[derive(Clone, Copy)]
struct ChunkMove {
    pool: usize,
    from: Extent,
    /// Where a parked chunk goes for the search. `None` moves a chunk away, to its word in
    /// [`Preparation::spots`].
    to: Option<Extent>,
}

pub(super) struct Preparation {
    moves: Table<ChunkMove>,
    /// One word per move. Each word holds its own address, so a chunk that is moved there stays reachable.
    spots: Table<usize>,
    /// The copies of the pointers that the search would miss.
    copies: Table<usize>,
    /// The heap blocks from which any pointers were copied.
    blocks_with_pointers: Table<Extent>,
    pages: HiddenPages,
    /// The address range of `Mirror::roots`. That table keeps chunks reachable in a search that we did not
    /// prepare, so `mark_tables` hides it from this search.
    mirror_roots: Extent,
}

impl Preparation {
    /// Prepares for a search. Each heap block in `whole_blocks` is searched as one block, and not as separate
    /// objects. Returns `None`, with nothing changed, if memory has run out or `/proc` is missing.
    #[inline(never)]
    pub(super) fn new(frozen: Frozen<'_>, whole_blocks: &[Extent]) -> Option<Self> {
        let stays = |it: &Searched| {
            it.can_leak && ranges::overlapping(whole_blocks, it.heap_block).is_empty()
        };
        let set_of = |pick: &dyn Fn(&Searched) -> Extent| {
            frozen.set(|ledger, proof, emit| {
                ledger.each_searched(proof, &mut |it| {
                    emit(if stays(&it) { pick(&it) } else { Extent::EMPTY })
                });
            })
        };
        let split_blocks = set_of(&|it| it.heap_block)?;
        // Memcheck scans a block of `Global` as an ordinary heap block, unless it holds chunks that stay.
        let scanned = |it: &Searched| match it.entry {
            Some(_) => Extent::new(it.body.lo, chunk_size(it.body)),
            None if ranges::overlapping(&split_blocks, it.body).is_empty() => it.body,
            None => Extent::EMPTY,
        };
        let in_roots = set_of(&|it| if it.is_in_roots { scanned(it) } else { Extent::EMPTY })?;
        let scanned = set_of(&scanned)?;

        let moves = frozen.list(|ledger, proof, emit| {
            ledger.each_searched(proof, &mut |it| {
                let chunk = it.entry.and_then(|entry| ledger.observer.chunk_of(entry, it.body));
                let Some(chunk) = chunk.filter(|chunk| chunk.is_parked == stays(&it)) else {
                    return;
                };
                let to = chunk.is_parked.then(|| Extent::new(it.body.lo, chunk_size(it.body)));
                emit(ChunkMove { pool: chunk.pool, from: chunk.extent, to });
            });
        })?;
        let mut spots = Table::<usize>::new();
        spots.reserve(moves.len() + 2 * MARGIN)?;
        let mirror_roots = frozen.in_step(|ledger, _| {
            let first = spots.as_ptr() as usize;
            (0..MARGIN + moves.len()).for_each(|number| spots.push(first + number * WORD));
            ledger.observer.roots_table()
        });

        let pages = HiddenPages::plan(frozen, &in_roots)?;
        let (copies, blocks_with_pointers) = (Table::new(), Table::new());
        let mut prepared = Self { moves, spots, copies, blocks_with_pointers, pages, mirror_roots };
        prepared.copy_pointers(frozen, &split_blocks, &scanned)?;
        prepared.apply();
        Some(prepared)
    }

    /// Copies the pointers in `split_blocks` and in the hidden pages, except those in `scanned`.
    fn copy_pointers(
        &mut self,
        frozen: Frozen<'_>,
        split_blocks: &[Extent],
        scanned: &[Extent],
    ) -> Option<()> {
        let unscanned = frozen.set(|_, _, emit| {
            let all = split_blocks.iter().copied().chain(self.pages.extents());
            all.for_each(|it| ranges::subtract(it, scanned, emit));
        })?;
        let closed = frozen.closed_in(&unscanned)?;
        let missed = frozen.list(|_, _, emit| {
            unscanned.iter().for_each(|&it| ranges::subtract(it, &closed, emit));
        })?;
        if missed.is_empty() {
            return Some(());
        }
        let mut reader = WordReader::open().or_else(say_no_proc)?;
        for &range in missed.iter() {
            let count = self.copies.len();
            for at in (range.lo.next_multiple_of(WORD)..range.hi & !(WORD - 1)).step_by(WORD) {
                let word = reader.word_at(at);
                if word >= LOWEST_POINTER && probe::is_defined(at, WORD) {
                    self.copies.extend(&[word])?;
                }
            }
            if self.copies.len() > count {
                self.blocks_with_pointers.extend(ranges::overlapping(split_blocks, range))?;
            }
        }
        let count = ranges::join(&mut self.blocks_with_pointers, 0);
        self.blocks_with_pointers.truncate(count);
        Some(())
    }

    fn apply(&mut self) {
        // Move chunks away first, as Memcheck complains if a host's chunk returns while chunks are inside it.
        self.each_moved_away(|it, spot| change(it.pool, it.from, spot));
        self.each_into_place(|it, place| change(it.pool, it.from, place));
        self.pages.hide();
        self.mark_tables(codes::MAKE_MEM_UNDEFINED);
    }

    #[inline(never)]
    pub(super) fn undo(self) {
        self.mark_tables(codes::MAKE_MEM_DEFINED);
        self.pages.show();
        self.each_into_place(|it, place| change(it.pool, place, it.from));
        self.each_moved_away(|it, spot| change(it.pool, spot, it.from));
    }

    /// For the final search: frees the chunks that were moved away, which Memcheck would list as still
    /// reachable.
    #[inline(never)]
    pub(super) fn make_permanent(self) {
        self.mark_tables(codes::MAKE_MEM_DEFINED);
        self.each_moved_away(|it, spot| {
            tell(Tool::Memcheck, codes::MEMPOOL_FREE, [it.pool, spot.lo])
        });
        self.mark_tables(codes::MAKE_MEM_UNDEFINED);
        forget(self);
    }

    /// Returns the heap blocks whose copied pointers now count as roots, or `None` if there are none. Those
    /// roots are wrong for a block that is itself lost, which `lost_blocks` checks.
    pub(super) fn blocks_with_pointers(&self) -> Option<Table<Extent>> {
        let mut blocks = Table::new();
        blocks.extend(&self.blocks_with_pointers)?;
        mark(codes::MAKE_MEM_DEFINED, bytes_of(&blocks));
        Some(blocks).filter(|it| !it.is_empty())
    }

    fn each_moved_away(&self, visit: impl Fn(ChunkMove, Extent)) {
        let first = self.spots.as_ptr() as usize + MARGIN * WORD;
        for (number, &chunk) in self.moves.iter().enumerate() {
            if chunk.to.is_none() {
                visit(chunk, Extent::new(first + number * WORD, 0));
            }
        }
    }

    fn each_into_place(&self, visit: impl Fn(ChunkMove, Extent)) {
        self.moves.iter().for_each(|&chunk| _ = chunk.to.inspect(|&place| visit(chunk, place)));
    }

    /// Marks our own lists. While they are undefined the search skips them, so their addresses can't hide a
    /// leak.
    fn mark_tables(&self, code: usize) {
        let [runs, closed] = self.pages.tables();
        let tables = [bytes_of(&self.moves), bytes_of(&self.blocks_with_pointers), runs, closed];
        for table in tables.into_iter().chain([self.mirror_roots]) {
            mark(code, table);
        }
    }
}

fn change(pool: usize, from: Extent, to: Extent) {
    tell(Tool::Memcheck, codes::MEMPOOL_CHANGE, [pool, from.lo, to.lo, to.len()]);
}

/// Reads words a page at a time. A page that is not mapped reads as zeros.
struct WordReader {
    memory: OwnMemory,
    /// The address of the page in `bytes`, or 0.
    page: usize,
    bytes: [u8; Self::PAGE],
}

impl WordReader {
    const PAGE: usize = 4096;

    fn open() -> Option<Self> {
        Some(Self { memory: OwnMemory::open()?, page: 0, bytes: [0; Self::PAGE] })
    }

    #[inline(always)]
    fn word_at(&mut self, at: usize) -> usize {
        let offset = at % Self::PAGE;
        if self.page != at - offset {
            self.page = at - offset;
            let len = self.memory.read(self.page, &mut self.bytes);
            self.bytes[len..].fill(0);
        }
        self.bytes[offset..].first_chunk().map_or(0, |&word| usize::from_ne_bytes(word))
    }
}
