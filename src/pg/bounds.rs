//! How a partitioned table divides its rows among its direct partitions.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, FmgrInfo, NodeTag, Oid, PartitionPruneContext, PartitionPruneStepOp};

use crate::memory::OwnMemory;
use crate::{Column, Memory, Relation, Value, error, heap, missing};

/// A copy, which a later ATTACH or DETACH does not change.
pub struct Bounds {
    _memory: OwnMemory,
    /// In Postgres's order.
    partitions: Vec<Oid>,
    has_subpartitions: bool,
    /// The start of the partition key, for as long as it has columns that it compares as they do themselves.
    columns: Vec<Column>,
    context: PartitionPruneContext,
}

/// # Safety
/// `key` is the table's, and has a part at this position.
unsafe fn plain_column(
    table: &Relation,
    key: &missing::PartitionKey,
    position: usize,
) -> Option<Column> {
    // SAFETY: the caller's promise.
    unsafe {
        let number = *key.column_numbers.add(position);
        let column = table.columns().into_iter().find(|column| column.number == number)?;
        let ty =
            &*column.ty.cached(pg_sys::TYPECACHE_BTREE_OPFAMILY | pg_sys::TYPECACHE_HASH_OPFAMILY);
        let is_plain = [ty.btree_opf, ty.hash_opf].contains(&*key.families.add(position))
            && *key.collations.add(position) == column.collation;
        is_plain.then_some(column)
    }
}

impl Bounds {
    /// `None` unless the table is partitioned. Those partitions that are half detached count.
    pub fn of(table: &Relation) -> Option<Self> {
        if !table.is_partitioned() {
            return None;
        }
        let memory = OwnMemory::new();
        // SAFETY: the key and the description last while the table is open, and have arrays of these lengths.
        // All that the context points to is copied into our own memory.
        unsafe {
            let key = missing::RelationGetPartitionKey(table.0);
            let description = &*pg_sys::RelationGetPartitionDesc(table.0, false);
            let (width, count) = ((*key).width as usize, description.nparts as usize);
            let context = memory.enter(|| {
                let functions = pg_sys::palloc(width * size_of::<FmgrInfo>()).cast::<FmgrInfo>();
                let collations = pg_sys::palloc(width * size_of::<Oid>()).cast::<Oid>();
                collations.copy_from_nonoverlapping((*key).collations, width);
                for part in 0..width {
                    pg_sys::fmgr_info((*(*key).functions.add(part)).fn_oid, functions.add(part));
                }
                let copy = |bounds: &mut _| pg_sys::partition_bounds_copy(bounds, key.cast());
                PartitionPruneContext {
                    strategy: (*key).strategy as _,
                    partnatts: width as i32,
                    nparts: description.nparts,
                    boundinfo: description.boundinfo.as_mut().map_or(null_mut(), copy),
                    partcollation: collations,
                    partsupfunc: functions,
                    stepcmpfuncs: functions,
                    ppccontext: pg_sys::CurrentMemoryContext,
                    ..Default::default()
                }
            });
            Some(Self {
                partitions: heap::collect((0..count).map(|place| *description.oids.add(place))),
                has_subpartitions: (0..count).any(|place| !*description.is_leaf.add(place)),
                columns: (0..width).map_while(|part| plain_column(table, &*key, part)).collect(),
                context,
                _memory: memory,
            })
        }
    }

    pub fn partitions(&self) -> &[Oid] {
        &self.partitions
    }

    pub fn has_subpartitions(&self) -> bool {
        self.has_subpartitions
    }

    /// How many parts the partition key has.
    pub fn width(&self) -> usize {
        self.context.partnatts as usize
    }

    /// The places among `known` of those columns whose values rule partitions out, in the key's order.
    pub fn deciding_places(&self, known: &[Column]) -> Vec<usize> {
        let place_of = |part: &Column| known.iter().position(|column| column.name == part.name);
        let places = Vec::from_iter(self.columns.iter().map_while(place_of));
        let takes_prefix = self.context.strategy as u8 == b'r';
        if takes_prefix || places.len() == self.width() { places } else { Vec::new() }
    }

    /// The partitions that can hold a row with these values in the deciding columns.
    pub fn partitions_with<'v>(
        &self,
        memory: Memory,
        values: impl Iterator<Item = Value<'v>>,
    ) -> Vec<Oid> {
        if self.partitions.is_empty() {
            return Vec::new();
        }
        let is_hashed = self.context.strategy as u8 == b'h';
        let equal =
            if is_hashed { pg_sys::HTEqualStrategyNumber } else { pg_sys::BTEqualStrategyNumber };
        let mut step = PartitionPruneStepOp { opstrategy: equal as u16, ..Default::default() };
        step.step.type_ = NodeTag::T_PartitionPruneStepOp;
        // SAFETY: each value has the type of its part of the key, and comes with that part's own function.
        // The result has places among the partitions.
        memory.enter(|| unsafe {
            for (part, (value, column)) in values.zip(&self.columns).enumerate() {
                value.expect(value.ty.base == column.ty.base, "a partition key of another type");
                step.exprs = pg_sys::lappend(step.exprs, value.as_constant().cast());
                step.cmpfns =
                    pg_sys::lappend_oid(step.cmpfns, (*self.context.partsupfunc.add(part)).fn_oid);
            }
            if step.exprs.is_null() {
                error::internal("partitions were sought with no value");
            }
            let (mut context, steps) =
                (self.context, pg_sys::lappend(null_mut(), (&raw mut step).cast()));
            let found = pg_sys::get_matching_partitions(&mut context, steps);
            let next =
                |place: &i32| Some(pg_sys::bms_next_member(found, *place)).filter(|&it| it >= 0);
            std::iter::successors(next(&-1), next)
                .map(|place| self.partitions[place as usize])
                .collect()
        })
    }
}
