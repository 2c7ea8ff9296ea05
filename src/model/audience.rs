//! How a table's rows reach users.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error;

/// `C` is a column's name in a configuration, and the column itself in a layout.
#[derive(Debug, Clone, PartialEq)]
pub enum Audience<C> {
    Everyone,
    /// A row reaches whoever one of these columns names. There is at least one.
    Owners(Vec<C>),
}

impl<C> Audience<C> {
    pub fn is_everyone(&self) -> bool {
        matches!(self, Self::Everyone)
    }

    pub fn owners(&self) -> &[C] {
        if let Self::Owners(columns) = self { columns } else { &[] }
    }

    /// The column that says whose a row is, for pushes and read state.
    pub fn first_owner(&self) -> Option<&C> {
        self.owners().first()
    }

    pub fn try_map<D, E>(&self, find: impl Fn(&C) -> Result<D, E>) -> Result<Audience<D>, E> {
        let Self::Owners(columns) = self else { return Ok(Audience::Everyone) };
        Ok(Audience::Owners(columns.iter().map(find).collect::<Result<_, _>>()?))
    }
}

/// Format 1 stores one owner column, or null for everyone.
impl Serialize for Audience<String> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.owners().len() > 1 {
            error::internal("format 1 cannot store a second owner column");
        }
        self.first_owner().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Audience<String> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let owner = Option::deserialize(deserializer)?;
        Ok(owner.map_or(Self::Everyone, |owner| Self::Owners(vec![owner])))
    }
}
