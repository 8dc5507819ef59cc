package safefs

// OpaqueAttribute marks a directory in a layer of an image that hides the directories below it.
const OpaqueAttribute = "user.overlay.opaque"
