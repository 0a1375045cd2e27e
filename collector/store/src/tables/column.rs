//! Turns a struct's fields into Arrow columns and back.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, ListArray, PrimitiveArray, RecordBatch, StringViewArray,
};
use foldhash::{HashMap, HashMapExt};
use gpuagent_proto::{Direction, Kind, Memory};

pub trait Row: Sized {
    fn to_batch(rows: &[Self]) -> RecordBatch;
    /// The batch must have the columns that `to_batch` gives.
    fn from_batch(batch: &RecordBatch) -> impl Iterator<Item = Self>;
}

pub trait Column: Sized + 'static {
    const NULLABLE: bool = false;
    fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef;
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self>;
}

/// Declares a struct whose fields are the columns of a table.
macro_rules! table {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl $crate::tables::Row for $name {
            fn to_batch(rows: &[Self]) -> arrow_array::RecordBatch {
                use $crate::tables::column::Column;
                let columns = [$((stringify!($field), Column::to_array(rows.iter().map(|row| &row.$field)), <$type>::NULLABLE)),*];
                arrow_array::RecordBatch::try_from_iter_with_nullable(columns).expect("each column has every row")
            }

            fn from_batch(batch: &arrow_array::RecordBatch) -> impl Iterator<Item = Self> {
                use $crate::tables::column::Column;
                $(let mut $field = <$type>::from_array(&batch[stringify!($field)]);)*
                std::iter::from_fn(move || Some(Self { $($field: $field.next()?,)* }))
            }
        }
    };
}

macro_rules! numbers {
    ($($native:ty: $arrow:ty),*) => {$(
        impl Column for $native {
            fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new(PrimitiveArray::<$arrow>::from_iter_values(values.copied()))
            }
            fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
                array.as_primitive::<$arrow>().values().iter().copied()
            }
        }

        impl Column for Option<$native> {
            const NULLABLE: bool = true;
            fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new(values.collect::<PrimitiveArray<$arrow>>())
            }
            fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
                array.as_primitive::<$arrow>().iter()
            }
        }

        impl Column for Vec<$native> {
            fn to_array<'a>(lists: impl Iterator<Item = &'a Self>) -> ArrayRef {
                let lists = lists.map(|list| Some(list.iter().copied().map(Some)));
                Arc::new(ListArray::from_iter_primitive::<$arrow, _, _>(lists))
            }
            fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
                let lists = array.as_list::<i32>();
                let values = lists.values().as_primitive::<$arrow>().values();
                lists.offsets().windows(2).map(|ends| values[ends[0] as usize..ends[1] as usize].to_vec())
            }
        }
    )*};
}

numbers!(u32: UInt32Type, u64: UInt64Type, i64: Int64Type, f64: Float64Type);

macro_rules! labelled {
    ($($enum:ty),*) => {$(
        impl Column for Option<$enum> {
            const NULLABLE: bool = true;
            fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new(values.map(|it| it.map(<$enum>::label)).collect::<StringViewArray>())
            }
            fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
                array.as_string_view().iter().map(|label| <$enum>::from_label(label?))
            }
        }
    )*};
}

labelled!(Direction, Memory);

impl Column for Kind {
    fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
        Arc::new(StringViewArray::from_iter_values(values.map(|kind| kind.label())))
    }
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
        array.as_string_view().iter().map(|it| it.and_then(Self::from_label).unwrap_or_default())
    }
}

impl Column for u128 {
    fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
        let decimals =
            PrimitiveArray::<Decimal128Type>::from_iter_values(values.map(|&value| value as i128));
        Arc::new(decimals.with_precision_and_scale(38, 0).expect("38 digits fit 128 bits"))
    }
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
        array.as_primitive::<Decimal128Type>().values().iter().map(|&value| value as u128)
    }
}

impl Column for bool {
    fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
        Arc::new(BooleanArray::from(values.copied().collect::<Vec<_>>()))
    }
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
        array.as_boolean().values().iter()
    }
}

impl Column for Option<Arc<str>> {
    const NULLABLE: bool = true;
    fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
        Arc::new(values.map(Option::as_deref).collect::<StringViewArray>())
    }
    /// Equal texts share their memory, as kernel names are long and repeat.
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
        let (texts, mut distinct) = (array.as_string_view(), Vec::<Arc<str>>::new());
        let mut places = HashMap::with_capacity(texts.len() - texts.null_count());
        // Rows that use one entry of a dictionary have one view, so the texts need no hashing.
        let place = |(text, &view): (Option<&str>, &u128)| {
            let text = text?;
            Some(*places.entry(view).or_insert_with(|| {
                distinct.push(text.into());
                distinct.len() - 1
            }))
        };
        // All are copied first, as counting a reference would wait for each copy to reach memory.
        let rows: Vec<_> = texts.iter().zip(texts.views()).map(place).collect();
        rows.into_iter().map(move |place| Some(distinct[place?].clone()))
    }
}

impl Column for Arc<str> {
    fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
        Arc::new(StringViewArray::from_iter_values(values))
    }
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
        Option::<Self>::from_array(array).map(Option::unwrap_or_default)
    }
}

impl Column for Vec<Arc<str>> {
    fn to_array<'a>(lists: impl Iterator<Item = &'a Self>) -> ArrayRef {
        let mut builder = ListBuilder::new(StringViewBuilder::new().with_deduplicate_strings());
        builder.extend(lists.map(|list| Some(list.iter().map(Some))));
        Arc::new(builder.finish())
    }
    fn from_array(array: &ArrayRef) -> impl Iterator<Item = Self> {
        let lists = array.as_list::<i32>();
        let texts: Self = Arc::from_array(lists.values()).collect();
        lists
            .offsets()
            .windows(2)
            .map(move |ends| texts[ends[0] as usize..ends[1] as usize].to_vec())
    }
}
