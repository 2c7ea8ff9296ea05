//! A column of a table, or a field of a composite type.

use pgrx::pg_sys::{self, Oid};

use crate::raw::attributes;
use crate::{Type, names};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    No,
    Stored,
    Virtual,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    /// `"name":`, ready for a JSON object.
    pub label: String,
    pub number: i16,
    pub ty: Type,
    pub typmod: i32,
    pub collation: Oid,
    /// Whether a write may not make it NULL.
    pub not_null: bool,
    /// Whether no row has it NULL. Under NOT NULL ... NOT VALID, older rows may.
    pub never_null: bool,
    /// Whether rows from before it was added get its default.
    pub fills_older_rows: bool,
    pub generated: Generated,
    pub always_identity: bool,
}

/// Whether a column's NOT NULL has been checked against all rows.
///
/// # Safety
/// `description` is valid, and has a column at this position.
#[cfg(feature = "pg18")]
unsafe fn is_validated(description: pg_sys::TupleDesc, position: usize) -> bool {
    // SAFETY: the caller's promise.
    let compact = unsafe { &*(*description).compact_attrs.as_ptr().add(position) };
    compact.attnullability as u8 == pg_sys::ATTNULLABLE_VALID
}

#[cfg(not(feature = "pg18"))]
unsafe fn is_validated(_: pg_sys::TupleDesc, _: usize) -> bool {
    true
}

/// Two columns of one table are the same if their numbers are.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Column {
    /// # Safety
    /// `description` is valid.
    pub(crate) unsafe fn all_in(description: pg_sys::TupleDesc) -> Vec<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let attributes = attributes(description).iter().enumerate();
            let live = attributes.filter(|(_, attribute)| !attribute.attisdropped);
            live.map(|(position, it)| Self::new(it, is_validated(description, position))).collect()
        }
    }

    /// The fields of a composite type.
    pub fn fields_of(ty: Type) -> Option<Vec<Self>> {
        // SAFETY: the description is a copy, and is asked for only of a row type.
        unsafe {
            let is_composite = pg_sys::type_is_rowtype(ty.base);
            is_composite.then(|| Self::all_in(pg_sys::lookup_rowtype_tupdesc_copy(ty.base, -1)))
        }
    }

    fn new(attribute: &pg_sys::FormData_pg_attribute, is_validated: bool) -> Self {
        let name = pg_sys::name_data_to_str(&attribute.attname);
        Self {
            name: name.to_owned(),
            label: format!("{}:", serde_json::Value::from(name)),
            number: attribute.attnum,
            ty: Type::of(attribute.atttypid),
            typmod: attribute.atttypmod,
            collation: attribute.attcollation,
            not_null: attribute.attnotnull,
            never_null: attribute.attnotnull && is_validated,
            fills_older_rows: attribute.atthasmissing,
            generated: match attribute.attgenerated as u8 {
                0 => Generated::No,
                b'v' => Generated::Virtual,
                _ => Generated::Stored,
            },
            always_identity: attribute.attidentity as u8 == pg_sys::ATTRIBUTE_IDENTITY_ALWAYS,
        }
    }

    pub(crate) fn position(&self) -> usize {
        (self.number as usize).wrapping_sub(1)
    }

    pub fn is_generated(&self) -> bool {
        self.generated != Generated::No
    }

    /// Whether two of its values are equal only if they are spelled alike, as is not so for citext.
    pub fn compares_by_spelling(&self) -> bool {
        self.is_plain_text() || self.ty.base == pg_sys::UUIDOID || self.ty.is_integer()
    }

    fn is_plain_text(&self) -> bool {
        // SAFETY: a catalog look-up, of a collation that these types always have.
        matches!(self.ty.base, pg_sys::TEXTOID | pg_sys::VARCHAROID)
            && unsafe { pg_sys::get_collation_isdeterministic(self.collation) }
    }

    /// Whether `Value::recast` leads from either to the other, and both agree on which values are equal.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.ty.base, self.collation) == (other.ty.base, other.collation)
            || self.ty.is_integer() && other.ty.is_integer()
            || self.is_plain_text() && other.is_plain_text()
    }

    pub fn quoted(&self) -> String {
        names::quoted(&self.name)
    }

    /// `alias.column`
    pub fn of(&self, alias: &str) -> String {
        format!("{alias}.{}", self.quoted())
    }

    /// `alias.column = $n`, with the column's own equality.
    pub fn equals_parameter(&self, alias: &str, parameter: usize) -> String {
        names::equality(&self.of(alias), self.ty, &format!("${parameter}"))
    }
}
