//! The install script as cargo-pgrx assembles it: every numbered file of sql/, in order.

use pgrx::extension_sql_file;

extension_sql_file!("../sql/00_schema.sql", bootstrap);
extension_sql_file!("../sql/10_library.sql", requires = ["00_schema"]);
extension_sql_file!("../sql/20_functions.sql", requires = ["10_library"]);
extension_sql_file!("../sql/30_catalog.sql", requires = ["20_functions"]);
extension_sql_file!("../sql/31_owners.sql", requires = ["30_catalog"]);
extension_sql_file!("../sql/32_groups.sql", requires = ["31_owners"]);
extension_sql_file!("../sql/33_links.sql", requires = ["32_groups"]);
extension_sql_file!("../sql/35_neighbours.sql", requires = ["33_links"]);
extension_sql_file!("../sql/40_online.sql", requires = ["35_neighbours"]);
extension_sql_file!("../sql/41_indexes.sql", requires = ["40_online"]);
extension_sql_file!("../sql/42_triggers.sql", requires = ["41_indexes"]);
extension_sql_file!("../sql/43_backfill.sql", requires = ["42_triggers"]);
extension_sql_file!("../sql/44_link_options.sql", requires = ["43_backfill"]);
extension_sql_file!("../sql/45_linking.sql", requires = ["44_link_options"]);
extension_sql_file!("../sql/50_track_options.sql", requires = ["45_linking"]);
extension_sql_file!("../sql/51_track.sql", requires = ["50_track_options"]);
extension_sql_file!("../sql/52_reads.sql", requires = ["51_track"]);
extension_sql_file!("../sql/53_time.sql", requires = ["52_reads"]);
extension_sql_file!("../sql/54_merge.sql", requires = ["53_time"]);
extension_sql_file!("../sql/55_share.sql", requires = ["54_merge"]);
extension_sql_file!("../sql/56_push.sql", requires = ["55_share"]);
extension_sql_file!("../sql/60_operating.sql", requires = ["56_push"]);
extension_sql_file!("../sql/61_check.sql", requires = ["60_operating"]);
extension_sql_file!("../sql/62_tables.sql", requires = ["61_check"]);
extension_sql_file!("../sql/70_ddl.sql", requires = ["62_tables"]);
extension_sql_file!("../sql/90_finish.sql", finalize);
