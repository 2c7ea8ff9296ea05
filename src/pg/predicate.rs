//! A user's condition on one table's columns: reading it, and writing it down so that it means the same
//! in every connection. `evaluator` runs it.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, Oid, ParseState, RawStmt, SelectStmt};

use crate::formats::DefaultFormats;
use crate::raw::{c_string, node_as, nodes, owned};
use crate::setting::Override;
use crate::uses::Uses;
use crate::{Column, Type, Value, access, catalog, error, failure, literal, names};

/// How a constant of type regclass, regconfig and so on ends.
const OBJECT_CONSTANT: &str = "'::reg";

/// It knows columns, functions and types by number, and so outlasts a rename.
#[derive(Clone)]
pub struct Predicate {
    pub table: Oid,
    /// What it was read from.
    pub source: String,
    tree: String,
    uses: Uses,
}

/// Gives the name that a column has now, from the one in the text.
pub type Renaming<'r> = &'r dyn Fn(String) -> String;

impl Predicate {
    /// Reads what a user typed, with the user's own search_path and formats. It takes no lock.
    pub fn typed(table: Oid, text: &str) -> Self {
        Self::parse(table, text, &|name| name)
    }

    /// Reads what `text` gave. A literal can run a domain's checks, so it is read as `role`.
    pub fn stored(table: Oid, text: &str, role: Oid, renaming: Renaming) -> Self {
        access::restricted_to(role, || with_fixed_settings(|| Self::parse(table, text, renaming)))
    }

    fn parse(table: Oid, text: &str, renaming: Renaming) -> Self {
        let mut names = Names { table, renaming };
        // SAFETY: the steps that Postgres takes for an index's predicate. The hook's state outlives them.
        let (tree, uses) = unsafe {
            let state = pg_sys::make_parsestate(null_mut());
            (*state).p_pre_columnref_hook = Some(column_reference);
            (*state).p_ref_hook_state = (&raw mut names).cast();
            let kind = pg_sys::ParseExprKind::EXPR_KIND_INDEX_PREDICATE;
            let tree = pg_sys::transformExpr(state, one_expression(text), kind);
            let tree = pg_sys::coerce_to_boolean(state, tree, c"the filter".as_ptr());
            pg_sys::assign_expr_collations(state, tree);
            (owned(pg_sys::nodeToString(tree.cast())), Uses::of(tree))
        };
        Self { table, source: text.to_owned(), tree, uses }
    }

    /// A fresh copy, in the current memory context.
    pub(crate) fn tree(&self) -> *mut Node {
        // SAFETY: the text is what `nodeToString` gave.
        unsafe { pg_sys::stringToNode(c_string(&self.tree).as_ptr()).cast() }
    }

    /// With today's names, each qualified unless it is built in. It raises if one has been dropped.
    pub fn text(&self) -> String {
        // SAFETY: the tree's variables are this table's.
        let text = with_fixed_settings(|| unsafe {
            let context = pg_sys::deparse_context_for(c"filtered".as_ptr(), self.table);
            owned(pg_sys::deparse_expression(self.tree(), context, false, false))
        });
        // A regconfig or the like is written as its number once what it names is gone.
        let is_number =
            |(end, _)| text[..end].trim_end_matches(|it: char| it.is_ascii_digit()).ends_with('\'');
        if text.match_indices(OBJECT_CONSTANT).any(is_number) {
            error::internal("a constant names an object that was dropped");
        }
        text
    }

    pub fn reads(&self, column: &Column) -> bool {
        self.uses.columns.contains(&column.number)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.tree == other.tree
    }

    pub fn has_same_functions(&self, other: &Self) -> bool {
        self.uses.functions == other.uses.functions
    }

    /// For one that was read from `text`: whether no DDL on anything but its table can affect it. Only
    /// the text shows a user's operator, collation or constant, by a schema or by a type.
    pub fn is_built_in(&self) -> bool {
        let has_names = self.source.contains('.') || self.source.contains(OBJECT_CONSTANT);
        self.uses.functions.is_empty() && self.uses.types.is_empty() && !has_names
    }

    /// For one that was read from `text`. In another connection, such a name would mean that connection's own.
    pub fn uses_temporary_object(&self) -> bool {
        self.source.contains("pg_temp") || self.uses.has_temporary_type()
    }

    /// The definitions of the functions that it calls, less those that are built in.
    pub fn definitions(&self) -> Vec<String> {
        let describe = pg_sys::F_PG_GET_FUNCTIONDEF.into();
        // SAFETY: it takes the oid of a function, and returns a text.
        let definition = |&function: &u32| unsafe {
            let text =
                pg_sys::OidFunctionCall1Coll(describe, Oid::INVALID, Oid::from(function).into());
            literal::to_string(Value::new(text, Type::TEXT))
        };
        with_fixed_settings(|| self.uses.functions.iter().map(definition).collect())
    }
}

pub(crate) fn with_fixed_settings<T>(work: impl FnOnce() -> T) -> T {
    let _settings = Override::new(&[
        (c"search_path", c"pg_catalog, pg_temp"),
        (c"standard_conforming_strings", c"on"),
        (c"transform_null_equals", c"off"),
        (c"lc_monetary", c"C"),
    ]);
    let _formats = DefaultFormats::for_type(Type::TEXT);
    work()
}

/// The raw tree of a text that is one expression. Whatever follows that would show in the rest of a
/// statement, so the rest must be that of a bare SELECT.
fn one_expression(text: &str) -> *mut Node {
    // SAFETY: the parser gives a list of statements, and a text that starts so is a SELECT.
    unsafe {
        let select = |sql: &str| {
            let all =
                pg_sys::raw_parser(c_string(sql).as_ptr(), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
            // Only a statement that ends in a semicolon has a length.
            let first = nodes::<RawStmt>(all).next().filter(|first| first.stmt_len == 0);
            first.unwrap_or_else(|| error::not_one_expression()).stmt.cast::<SelectStmt>()
        };
        let statement = select(&format!("SELECT WHERE {text}"));
        let expression = std::mem::take(&mut (*statement).whereClause);
        if !pg_sys::equal(statement.cast(), select("SELECT").cast()) {
            error::not_one_expression();
        }
        expression
    }
}

struct Names<'r> {
    table: Oid,
    renaming: Renaming<'r>,
}

impl Names<'_> {
    /// For `column` or `table.column`.
    fn variable(&self, parts: &[String]) -> *mut Node {
        let number = match parts {
            [qualifier, _] if *qualifier != names::of_relation(self.table) => 0,
            [name] | [_, name] => {
                catalog::column_number(self.table, &(self.renaming)(name.clone()))
            }
            _ => 0,
        };
        if number <= 0 {
            error::not_own_column(&parts.join("."));
        }
        let (mut ty, mut typmod, mut collation) = Default::default();
        // SAFETY: a catalog look-up, of a column that has just been found.
        unsafe {
            pg_sys::get_atttypetypmodcoll(self.table, number, &mut ty, &mut typmod, &mut collation);
            pg_sys::makeVar(1, number, ty, typmod, collation, 0).cast()
        }
    }
}

unsafe extern "C-unwind" fn column_reference(
    state: *mut ParseState,
    name: *mut ColumnRef,
) -> *mut Node {
    // SAFETY: `parse` has set the hook's state. Postgres is the direct caller, and this frame has nothing to drop.
    unsafe {
        let names = &*(*state).p_ref_hook_state.cast::<Names>();
        let text = |part: &Node| {
            node_as::<pg_sys::String>(part, NodeTag::T_String)
                .map_or("*".into(), |it| owned(it.sval))
        };
        failure::reporting_failures(|| {
            names.variable(&Vec::from_iter(nodes((*name).fields).map(text)))
        })
    }
}
