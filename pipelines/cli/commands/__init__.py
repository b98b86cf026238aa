"""Each public function in these modules is a command. It imports heavy code only when it runs."""
