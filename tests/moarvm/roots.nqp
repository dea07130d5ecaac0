# Repeats the operation that its argument names, on young objects.
class Big is repr('P6bigint') { }
class Text { has str $!text is box_target; }

# A small number would take a path that allocates nothing.
my $huge := nqp::fromstr_I('100000000000000000000000', Big);
sub big(int $number) { nqp::add_I($huge, nqp::box_i($number, Big), Big) }
sub text(int $number) { 'a text of some length, number ' ~ $number }

my %operations := nqp::hash(
    'concat',    -> int $n { nqp::chars(text($n) ~ text($n + 1)) },
    'substring', -> int $n { nqp::chars(nqp::substr(text($n), 2, 20)) },
    'repeat',    -> int $n { nqp::chars(nqp::x(text($n), 3)) },
    'split',     -> int $n { nqp::elems(nqp::split(nqp::chr(32 + $n - $n), text($n))) },
    'join',      -> int $n { nqp::chars(nqp::join(text($n), nqp::list('a', 'b', 'c'))) },
    'iterate',   -> int $n { nqp::shift(nqp::iterator(nqp::list($n))) },
    'add',       -> int $n { nqp::isbig_I(nqp::add_I(big($n), big(1), Big)) },
    'negate',    -> int $n { nqp::isbig_I(nqp::neg_I(big($n), Big)) },
    'divide',    -> int $n { nqp::isbig_I(nqp::div_I(big($n), big(3), Big)) },
    'shift',     -> int $n { nqp::isbig_I(nqp::bitshiftl_I(big($n), 2, Big)) },
);

sub MAIN(@arguments) {
    my $operation := %operations{@arguments[1]};
    my int $n := 0;
    while $n < 5000 {
        $operation($n);
        $n++;
    }
    say('done');
}
