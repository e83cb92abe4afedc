package outside

// The tests that run outside programs are in another package, because testkit imports this one.
var (
	Conform      = conform
	ConnectError = connectError
	Execute      = execute
	Impatient    = impatient
	MetadataAt   = metadataAt
	MustConnect  = connect
	MustLoad     = load
	MustLocate   = locate
	MustResolve  = resolve
	NewSQLite    = newSQLite
	Orders       = orders
	RequireTells = requireTells
	S3Properties = s3Properties
	SetProperty  = setProperty
	TableWith    = tableWith
	WithSettings = withSettings
	WriteTable   = writeTable
)

const (
	SettingsText = settingsText
	Secret       = secret
	OlderSchema  = olderSchema
)
