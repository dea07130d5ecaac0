# Makes objects of many kinds, on as many threads as its first argument says, for as many rounds as
# its second. Some objects grow old, and large arrays bring on full collections before threads start.
class Node {
    has $!left;
    has $!right;
    method new($left, $right) {
        my $node := nqp::create(self);
        nqp::bindattr($node, Node, '$!left', $left);
        nqp::bindattr($node, Node, '$!right', $right);
        $node
    }
    method count() { nqp::isconcrete($!left) ?? 1 + $!left.count + $!right.count !! 1 }
}

sub tree(int $depth) { $depth ?? Node.new(tree($depth - 1), tree($depth - 1)) !! Node.new(Node, Node) }

sub counter(int $start) { my int $count := $start; -> { $count++ } }

# Each round makes over 1,000 objects: 511 nodes, and at least 4 for each of 128 words.
sub work(int $rounds) {
    my %kept;
    my int $total := 0;
    my int $round := 0;
    while $round < $rounds {
        my $tree := tree(8);
        %kept{'tree ' ~ $round % 16} := $tree;
        $total := $total + $tree.count + (nqp::objectid($tree) != 0);
        my @words;
        my int $word := 0;
        while $word < 128 {
            nqp::push(@words, 'word ' ~ counter($word)());
            $word++;
        }
        $total := $total + nqp::elems(nqp::split(' ', nqp::join(' ', @words)));
        $round++;
    }
    $total
}

sub MAIN(@arguments) {
    my int $threads := +@arguments[1];
    my int $rounds := +@arguments[2];
    my int $turn := 0;
    while $turn++ < 3 {
        my $large := nqp::list_i();
        nqp::setelems($large, 3_000_000);
        work(4);
        nqp::force_gc() for 1, 2, 3;
    }
    my @totals := nqp::list_i();
    nqp::setelems(@totals, $threads);
    my @threads;
    sub start(int $number) { nqp::newthread({ nqp::bindpos_i(@totals, $number, work($rounds)) }, 0) }
    nqp::push(@threads, start(nqp::elems(@threads) + 1)) while nqp::elems(@threads) < $threads - 1;
    nqp::threadrun($_) for @threads;
    nqp::bindpos_i(@totals, 0, work($rounds));
    nqp::threadjoin($_) for @threads;
    my int $total := 0;
    $total := $total + nqp::shift_i(@totals) while nqp::elems(@totals);
    say("total $total");
}
