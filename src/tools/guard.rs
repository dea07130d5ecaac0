//! Guards for pairs of requests.

/// Defines a guard that runs `$end` when it is dropped, on the value that it was made with.
/// `PhantomData<*const ()>` as the marker keeps it on its thread.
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

/// The marker of a guard on one thread's state.
pub(crate) type ThisThread = *const ();
/// The marker of a guard on the whole process's state.
pub(crate) type AnyThread = ();
