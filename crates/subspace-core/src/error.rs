/// The result of this crate's fallible calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An invalid input. Row, column and set indices are 0-based.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum Error {
    #[error("the set is empty ({rows} frames × {columns} features), expected at least 1 × 1")]
    EmptySet { rows: usize, columns: usize },
    #[error("every frame is zero, expected at least one frame with a non-zero value")]
    NoDirection,
    #[error("the value at index [{row}, {column}] is {value}, expected a finite number")]
    NotFinite { row: usize, column: usize, value: f64 },
    #[error("the squares of the values overflow; scale the data down")]
    Overflow,
    #[error("the vectors have dimension {found}, expected {expected}")]
    Dimension { expected: usize, found: usize },
    #[error("found {found} {what}, expected {expected}")]
    Count { what: &'static str, expected: usize, found: usize },
    #[error("found no {what}, expected at least one")]
    Missing { what: &'static str },
    #[error("{name} is {found}, expected {allowed}")]
    Parameter { name: &'static str, found: f64, allowed: &'static str },
    #[error("index {index} is out of range for {count} {what}")]
    Index { what: &'static str, index: usize, count: usize },
    #[error(
        "the {rank} × {dimension} basis is not orthonormal: the dot product of rows {first} and {second} is \
         {product}; pass orthonormal rows, or fit a subspace to the vectors"
    )]
    NotOrthonormal { rank: usize, dimension: usize, first: usize, second: usize, product: f64 },
    #[error("found {found} {what}, expected at least {folds} for {folds} folds")]
    TooFewForFolds { folds: usize, what: &'static str, found: usize },
    #[error("the stored references are damaged: {0}")]
    Damaged(String),
    #[error("set {index}: {cause}")]
    InSet { index: usize, cause: Box<Error> },
    #[error(transparent)]
    Linalg(#[from] subspace_linalg_backend::Error),
}

impl Error {
    pub(crate) fn in_set(self, index: usize) -> Self {
        Self::InSet { index, cause: Box::new(self) }
    }
}

pub(crate) fn check_dimension(expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Dimension { expected, found }) }
}

pub(crate) fn check_count(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Count { what, expected, found }) }
}

pub(crate) fn check_nonzero(name: &'static str, found: usize) -> Result<()> {
    if found > 0 { Ok(()) } else { Err(Error::Parameter { name, found: 0.0, allowed: "at least 1" }) }
}

pub(crate) fn check_finite<F: crate::Real>(rows: ndarray::ArrayView2<F>) -> Result<()> {
    match rows.indexed_iter().find(|(_, value)| !value.is_finite()) {
        Some(((row, column), value)) => Err(Error::NotFinite { row, column, value: value.to_double() }),
        None => Ok(()),
    }
}
