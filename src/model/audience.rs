//! How a table's rows reach users.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value as Json;

use super::Name;

pub const MOST_OWNER_COLUMNS: usize = 8;

/// `C` is a column's name in a configuration, and the column itself in a layout.
#[derive(Debug, Clone, PartialEq)]
pub enum Audience<C> {
    Everyone,
    /// A row reaches whoever one of these columns names. There is at least one.
    Owners(Vec<OwnerColumn<C>>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnerColumn<C> {
    pub column: C,
    /// The function that gives a user's groups. With none, the column holds a user id.
    pub groups: Option<GroupsName>,
}

/// The name of a `groups` function.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupsName {
    #[serde(flatten)]
    pub name: Name,
    /// The base type of its argument, which tells overloads apart.
    pub takes: String,
}

impl fmt::Display for GroupsName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl<C> Audience<C> {
    pub fn is_everyone(&self) -> bool {
        matches!(self, Self::Everyone)
    }

    pub fn owners(&self) -> &[OwnerColumn<C>] {
        if let Self::Owners(owners) = self { owners } else { &[] }
    }

    pub fn owners_mut(&mut self) -> &mut [OwnerColumn<C>] {
        if let Self::Owners(owners) = self { owners } else { &mut [] }
    }

    pub fn columns(&self) -> impl Iterator<Item = &C> {
        self.owners().iter().map(|owner| &owner.column)
    }

    /// The first owner column, if it holds a user id. It says whose a row is, for pushes and read state.
    pub fn user_column(&self) -> Option<&C> {
        self.owners().first().filter(|first| first.groups.is_none()).map(|first| &first.column)
    }

    pub fn functions(&self) -> impl Iterator<Item = &GroupsName> {
        self.owners().iter().flat_map(|owner| &owner.groups)
    }

    /// The place of the first owner column that has groups.
    pub fn first_with_groups(&self) -> Option<usize> {
        self.owners().iter().position(|owner| owner.groups.is_some())
    }

    pub fn has_groups(&self) -> bool {
        self.functions().next().is_some()
    }

    /// Whether a row can reach more than one user by its owner columns.
    pub fn is_shared(&self) -> bool {
        self.owners().len() > 1 || self.has_groups()
    }

    pub fn try_map<D, E>(&self, find: impl Fn(&C) -> Result<D, E>) -> Result<Audience<D>, E> {
        let Self::Owners(owners) = self else { return Ok(Audience::Everyone) };
        let map = |OwnerColumn { column, groups }: &_| {
            Ok(OwnerColumn { column: find(column)?, groups: groups.clone() })
        };
        Ok(Audience::Owners(owners.iter().map(map).collect::<Result<_, _>>()?))
    }
}

/// It is null for everyone, and the column's name for one user. That of a shared table is a list.
impl Serialize for Audience<String> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_shared() {
            self.owners().serialize(serializer)
        } else {
            self.user_column().serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Audience<String> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let owners = match Json::deserialize(deserializer)? {
            Json::Null => return Ok(Self::Everyone),
            Json::String(column) => vec![OwnerColumn { column, groups: None }],
            list => Vec::deserialize(list).map_err(de::Error::custom)?,
        };
        match owners.len() {
            0 => Ok(Self::Everyone),
            1..=MOST_OWNER_COLUMNS => Ok(Self::Owners(owners)),
            count => Err(de::Error::invalid_length(count, &"at most 8 owner columns")),
        }
    }
}
