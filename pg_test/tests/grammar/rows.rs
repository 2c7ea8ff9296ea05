//! The notation of the files in `forms/`.
//!
//! A paragraph begins with its set-up, which is applied to a new fixture for each of its rows.
//!
//! | Set-up | Meaning |
//! |---|---|
//! | `partitioned` | `t` has the partitions `low` and `high` with rows, and `vacant` with none. |
//! | `given SQL` | Runs before `t` is tracked. |
//! | `column TYPE = VALUE` | `t` has a published column `c`, with this in each row. |
//! | `track OPTIONS` | Further arguments of `sync_track`. |
//!
//! A row is `OUTCOME [MAJOR+] STATEMENT`. Indented lines below it are its further steps.
//!
//! | Outcome | Meaning |
//! |---|---|
//! | `carry` | Devices carry on. |
//! | `reset` | Devices are reset. |
//! | `stall` | The feed gives 55000, until a further step mends it. |
//! | a SQLSTATE | The statement is refused, and devices carry on. |
//!
//! | In a row's first statement | Meaning |
//! |---|---|
//! | `{{a\|b}}` | One row with `a`, and one with `b`. |
//! | `c -> TYPE` | Two rows of `ALTER c TYPE`: with no USING, and with `USING c::TYPE` as Django writes it. |
//! | `interrupt SQL` | The statement is cancelled while it waits for a reader of `t`. |

#[derive(Clone, Default)]
pub struct Setup {
    pub partitioned: bool,
    pub statements: Vec<String>,
    pub track_options: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Outcome {
    CarryOn,
    Reset,
    Stall,
    Refused(String),
}

#[derive(Clone)]
pub struct Step {
    pub outcome: Outcome,
    pub statement: String,
}

pub struct Row {
    pub line: usize,
    pub first_major: u32,
    pub setup: Setup,
    pub steps: Vec<Step>,
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    (word, rest.trim())
}

fn outcome(word: &str) -> Outcome {
    match word {
        "carry" => Outcome::CarryOn,
        "reset" => Outcome::Reset,
        "stall" => Outcome::Stall,
        _ => {
            let is_sqlstate = word.len() == 5 && word.starts_with(|c: char| c.is_ascii_digit());
            assert!(is_sqlstate, "{word} is neither set-up nor an outcome");
            Outcome::Refused(word.to_owned())
        }
    }
}

fn major_and_statement(text: &str) -> (u32, &str) {
    let (word, rest) = first_word(text);
    word.strip_suffix('+').map_or((0, text), |major| (major.parse().unwrap(), rest))
}

/// The statements that a shorthand stands for.
fn expand(statement: &str) -> Vec<String> {
    if let Some((before, rest)) = statement.split_once("{{") {
        let (choices, after) = rest.split_once("}}").unwrap();
        let chosen = choices.split('|').map(|choice| format!("{before}{choice}{after}"));
        return chosen.flat_map(|statement| expand(&statement)).collect();
    }
    let Some((column, new_type)) = statement.split_once(" -> ") else {
        return vec![statement.to_owned()];
    };
    let plain = format!("ALTER TABLE t ALTER {column} TYPE {new_type}");
    vec![plain.clone(), format!("{plain} USING {column}::{new_type}")]
}

pub fn parse(text: &str) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    let mut setup = Setup::default();
    for (line, content) in (1..).zip(text.lines()) {
        match first_word(content) {
            ("#", _) => {}
            ("", _) => setup = Setup::default(),
            ("partitioned", _) => setup.partitioned = true,
            ("given", sql) => setup.statements.push(sql.to_owned()),
            ("track", options) => setup.track_options.push(options.to_owned()),
            ("column", definition) => {
                let (column_type, value) = definition.split_once(" = ").unwrap();
                let sql = format!("ALTER TABLE t ADD c {column_type}; UPDATE t SET c = {value}");
                setup.statements.push(sql);
            }
            (word, statement) if content.starts_with(' ') => {
                let step = Step { outcome: outcome(word), statement: statement.to_owned() };
                let line_above = rows.last().unwrap().line;
                let continued = rows.iter_mut().filter(|row| row.line == line_above);
                continued.for_each(|row| row.steps.push(step.clone()));
            }
            (word, rest) => {
                let (first_major, shorthand) = major_and_statement(rest);
                rows.extend(expand(shorthand).into_iter().map(|statement| Row {
                    line,
                    first_major,
                    setup: setup.clone(),
                    steps: vec![Step { outcome: outcome(word), statement }],
                }));
            }
        }
    }
    rows
}
