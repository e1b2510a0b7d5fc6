"""What a report needs of C++: quotations, edits and traces."""
