package nodeconfig

// Level says which NodeConfig and Private an agent understands, and which paths it serves. An agent ignores fields
// that it does not know, so the driver replaces one of a lower level before it sends a config.
//
// Raise it when a release adds a field or a path, or when the driver comes to rely on how an agent behaves.
// The first release's agents report none, which is level 0.
const Level = 1
