package fence

import (
	"fmt"
	"os"
)

// cutTable is apart from the fence's, which a gate that restarts replaces.
const cutTable = "aisb-cut"

// Cut leaves netns with loopback alone, whatever fence it has, until [Mend].
func Cut(netns *os.File) error {
	if err := inside(netns, func() error { return setTable(cutTable, sealedChains()) }); err != nil {
		return fmt.Errorf("cut the network: %w", err)
	}
	return nil
}

// Mend undoes [Cut], and does nothing where there is none.
func Mend(netns *os.File) error {
	if err := inside(netns, func() error { return setTable(cutTable, nil) }); err != nil {
		return fmt.Errorf("restore the network: %w", err)
	}
	return nil
}
