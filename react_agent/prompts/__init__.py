"""The packaged wording, in English and Chinese, and the user's own templates."""
