//! The macros that declare models, options and choices. The parent module shows their grammar.

/// The [`Slot`](super::Slot) of the attributes with these names, in this shape, under these rules.
macro_rules! slot {
    ($($name:ident)* ; $($dimension:ident)* ; $($rule:ident)*) => {{
        static NAMES: [$crate::state::Name; <[&str]>::len(&[$(stringify!($name)),*])] =
            [$($crate::state::Name::new(stringify!($name))),*];
        &const { $crate::state::Slot::new(&NAMES, &[$(stringify!($dimension)),*])$(.$rule())* }
    }};
}

/// Declares a fitted model.
macro_rules! model {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $Model:ident $(<$a:lifetime>)? { $(
            $(#[$doc:meta])*
            $field:ident: $Type:ty $(
                = $($name:ident $(+ $twin:ident)*)? $([$($dimension:ident),*])? $(.$rule:ident)*
                $(=> $($purpose:ident)|+ $(if $condition:expr)?)*
            )?;
        )* }
        $(derived { $(
            $derived:ident $([$($size:ident),*])? $(.$how:ident)*: $Derived:ty = $formula:expr;
        )* })?
        $(notes { $($note:ident: $Note:ty = $finding:expr;)* })?
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default)]
        $visibility struct $Model $(<$a>)? {
            $($(#[$doc])* pub(crate) $field: $Type,)*
        }

        const _: () = {
            use $crate::error::Result;
            use $crate::state::{Attribute, Field, Reader, Slot, Writer};

            impl<'r $(: $a, $a)?> Field<'r> for $Model $(<$a>)? {
                fn read(_: &Slot, from: &mut Reader<'r>) -> Result<Self> {
                    let mut model = Self::default();
                    $($(
                        let wanted = from.purpose == $crate::state::Purpose::Whole $(|| {
                            [$($crate::state::Purpose::$purpose),+].iter().any(|one| one.covers(from.purpose))
                                $(&& ($condition as fn(&Self) -> bool)(&model))?
                        })*;
                        if wanted {
                            let slot = $crate::state::slot!($($name $($twin)*)?; $($($dimension)*)?; $($rule)*);
                            model.$field = from.field(slot)?;
                        }
                    )?)*
                    Ok(model)
                }

                fn write(self, _: &Slot, to: &mut Writer) -> Result<()> {
                    $($(
                        let value = ($formula as fn(&Self) -> $Derived)(&self);
                        let slot = $crate::state::slot!($derived; $($($size)*)?; $($how)*);
                        to.field(slot, value)?;
                    )*)?
                    $($(
                        let value = ($finding as fn(&Self) -> $Note)(&self);
                        to.note($crate::state::slot!($note; ; exact), value)?;
                    )*)?
                    $($(
                        let slot = $crate::state::slot!($($name $($twin)*)?; $($($dimension)*)?; $($rule)*);
                        to.field(slot, self.$field)?;
                    )?)*
                    Ok(())
                }

                fn describe(_: &Slot, schema: &mut Vec<Attribute>) {
                    $($(
                        let slot = $crate::state::slot!($($name $($twin)*)?; $($($dimension)*)?; $($rule)*);
                        slot.describe::<$Type>(schema);
                    )?)*
                    $($(
                        let slot = $crate::state::slot!($derived; $($($size)*)?; $($how)*);
                        slot.describe::<$Derived>(schema);
                    )*)?
                }

                fn widen(&mut self) -> Result<()> {
                    $($($(let _ = stringify!($name);)? Field::widen(&mut self.$field)?;)?)*
                    Ok(())
                }
            }
        };
    };
}

/// Declares the options of a fit, each with its default. A caller gives them by name.
macro_rules! options {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $Options:ident {
            $($(#[$doc:meta])* $access:vis $field:ident: $Type:ty = $default:expr,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        $visibility struct $Options {
            $($(#[$doc])* $access $field: $Type,)*
        }

        impl Default for $Options {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl<'r> $crate::state::Field<'r> for $Options {
            fn read(
                _: &$crate::state::Slot,
                from: &mut $crate::state::Reader<'r>,
            ) -> $crate::error::Result<Self> {
                let mut options = Self::default();
                $(from.option($crate::state::slot!($field; ; ), &mut options.$field)?;)*
                Ok(options)
            }
        }
    };
}

/// Declares an enum whose variants have names. One variant is marked `#[default]`.
macro_rules! choices {
    (
        $(#[$meta:meta])*
        $visibility:vis enum $Choice:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
        #[non_exhaustive]
        $visibility enum $Choice {
            $($(#[$doc])* $variant,)*
        }

        impl $Choice {
            pub(crate) fn named(name: &str) -> Option<Self> {
                [$(($name, Self::$variant)),*].into_iter().find(|one| one.0 == name).map(|one| one.1)
            }
        }

        impl<'r> $crate::state::Field<'r> for $Choice {
            const KIND: &'static str = "text";

            fn read(
                slot: &$crate::state::Slot,
                from: &mut $crate::state::Reader<'r>,
            ) -> $crate::error::Result<Self> {
                match from.require(slot)? {
                    $crate::state::Item::Text(name) => Self::named(name),
                    _ => None,
                }
                .ok_or_else(|| slot.refuse(format!("must be one of {:?}", [$($name),*])))
            }

            fn write(
                self,
                slot: &$crate::state::Slot,
                to: &mut $crate::state::Writer,
            ) -> $crate::error::Result<()> {
                let name = match self {
                    $(Self::$variant => $name,)*
                };
                to.put(slot, $crate::state::Value::Text(name.into()))
            }
        }
    };
}

pub(crate) use {choices, model, options, slot};
