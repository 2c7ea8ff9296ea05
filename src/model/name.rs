//! The name of a table or a function.

use std::fmt;

use pg::{Relation, names};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    pub fn of(relation: &Relation) -> Self {
        Self { schema: names::of_schema(relation.schema()), name: relation.name() }
    }
}

/// As clients know a table: no quotes, and no schema if that is public.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.schema.as_str() {
            "public" => f.write_str(&self.name),
            schema => write!(f, "{schema}.{}", self.name),
        }
    }
}
