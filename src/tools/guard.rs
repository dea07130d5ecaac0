//! Guards for pairs of requests.

/// Defines a guard type. On drop it runs `$end`, with `$value` bound to the value that was passed to `new`.
/// `$marker` is [`ThisThread`] or [`AnyThread`], and decides whether the guard is `Send`.
macro_rules! guard {
    ($(#[$attribute:meta])* $name:ident($type:ty, $marker:ty), |$value:pat_param| $end:expr) => {
        $(#[$attribute])*
        #[derive(Debug)]
        #[must_use = "the effect ends as soon as this is dropped"]
        pub struct $name($crate::sys::Slot<$type>, core::marker::PhantomData<$marker>);

        impl $name {
            #[inline(always)]
            fn new(value: $type) -> Self {
                Self($crate::sys::Slot::new(value), core::marker::PhantomData)
            }
        }

        impl Drop for $name {
            #[inline(always)]
            fn drop(&mut self) {
                if let Some(&$value) = self.0.get() {
                    $end;
                }
            }
        }
    };
}

pub(crate) use guard;

/// The marker for a guard on one thread's state. A raw pointer makes the guard `!Send`.
pub(crate) type ThisThread = *const ();
/// The marker for a guard on the whole process's state, which any thread may drop.
pub(crate) type AnyThread = ();
