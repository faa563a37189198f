/// The result of training or scoring.
pub type Result<T> = std::result::Result<T, Error>;

/// An error from fitting or applying a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants and their fields")]
pub enum Error {
    #[error("the feature matrix is {rows} × {columns}, expected at least 2 rows and 1 column")]
    Empty { rows: usize, columns: usize },
    #[error("found {found} {what} for {expected} {of}, expected {expected}")]
    Count { what: &'static str, found: usize, of: &'static str, expected: usize },
    #[error("row index {row} is out of range for {rows} rows")]
    RowOutOfRange { row: usize, rows: usize },
    #[error("every row has the same label, expected at least two classes")]
    OneClass,
    #[error("no row has label {class}, but the largest label is {last}; expected consecutive labels from 0")]
    EmptyClass { class: usize, last: usize },
    #[error("row {row} contains NaN, infinity or values too large to multiply in single precision")]
    NotFinite { row: usize },
    #[error("{name} is {value}, expected a positive, finite number")]
    NotPositive { name: &'static str, value: f64 },
    #[error("the rows have {found} features, expected {expected}")]
    Dimension { found: usize, expected: usize },
    #[error(
        "linfa-svm would need about {gigabytes:.1} GB and {hours:.1} hours for the kernels of {rows} rows; \
         train on fewer rows, or with dual coordinate descent"
    )]
    KernelTooLarge { rows: usize, gigabytes: f64, hours: f64 },
    #[error("linfa-svm does not support sample weights; use class weights, or dual coordinate descent")]
    RowWeights,
    #[error("invalid linear SVM: {0}")]
    InvalidModel(String),
    #[error("training was cancelled")]
    Cancelled,
    #[error(transparent)]
    Linfa(#[from] linfa::Error),
    #[error(transparent)]
    LinfaSvm(#[from] linfa_svm::SvmError),
}
