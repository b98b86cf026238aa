"""Which shown list each touch and purchase followed. The shelf report and experiments both count from here.

Tasks read the shown lists (`lists`) and what users did (`actions`), and deal both into parts by person
(`people`). In each part, `crediting` gives every action to the latest list that showed its item to that
person. A report supplies the function that sums a credited part, and adds the parts' sums.
"""

from streamrec.pipelines.attribution.crediting import Credited
from streamrec.pipelines.attribution.run import Attribution, stamp_of

__all__ = ["Attribution", "Credited", "stamp_of"]
