# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig meson setup build && meson test -C build --wrapper 'cargo-grind exec --'
project('nursery', 'c')
nursery = executable('nursery', 'nursery.c', dependencies: dependency('grindmark'))
test('nursery', nursery)
test('missed root', nursery, args: 'forget', suite: 'planted')
