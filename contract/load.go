package contract

// LoadQuery is the query of a load.
type LoadQuery struct {
	// Mode is merge by default.
	Mode LoadMode `json:"mode,omitzero"`
	// BatchRows, if not 0, is the number of rows in each commit.
	BatchRows uint64 `json:"batch_rows,omitzero"`
	// Table says that the input is Parquet or CSV, and holds rows of this table.
	Table string `json:"table,omitzero"`
	// Format is by default csv for a file named .csv, .tsv or .tab, and otherwise parquet.
	Format LoadFormat `json:"format,omitzero"`
	// Columns is COLUMN=PROPERTY, with commas between. COLUMN= leaves one out.
	Columns string `json:"columns,omitzero"`
	// Decimal is needed for a number in CSV that could be read in two ways, such as 1,234.
	Decimal DecimalMark `json:"decimal,omitzero"`
	// DateOrder is needed for a date in CSV that could be read in two ways, such as 01/02/2024.
	DateOrder DateOrder `json:"date_order,omitzero"`
	// IdempotencyKey makes it safe to send the load again. The header Idempotency-Key is the same.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
}

// LoadFormat is the format of the files of one table.
type LoadFormat string

// FormatCSV is for TSV too.
const (
	FormatCSV     LoadFormat = "csv"
	FormatParquet LoadFormat = "parquet"
)

// DecimalMark is what comes before a number's fraction.
type DecimalMark string

// The decimal marks.
const (
	DecimalPoint DecimalMark = "point"
	DecimalComma DecimalMark = "comma"
)

// DateOrder is the order of a date whose year comes last.
type DateOrder string

// The date orders.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// LoadMode says what a load does with rows that exist.
type LoadMode string

// The load modes.
const (
	LoadAppend    LoadMode = "append"    // refuse an id that exists
	LoadMerge     LoadMode = "merge"     // replace the whole row
	LoadOverwrite LoadMode = "overwrite" // replace the tables named in the input
)

// LoadResult is what a load committed. Commit is the last one, and unset for empty input.
type LoadResult struct {
	Graph   string `json:"graph"`
	Rows    uint64 `json:"rows"`
	Commits uint64 `json:"commits"`
	Commit  string `json:"commit,omitzero"`
	// Warning says that edges without ids were loaded a second time.
	Warning string `json:"warning,omitzero"`
}
