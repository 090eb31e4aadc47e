//! Derive macros of `wasmill-sdk`, which documents and re-exports them.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Lifetime, LitStr, parse_macro_input, parse_quote};

/// Makes a struct a row, with a column for each field, and lets it be the value of a `struct` column.
/// `#[column("name")]` names a field's column.
#[proc_macro_derive(Row, attributes(column))]
pub fn derive_row(input: TokenStream) -> TokenStream {
    row(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes an enum the inputs of an operator: each variant is named for an input and holds its row.
#[proc_macro_derive(Inputs)]
pub fn derive_inputs(input: TokenStream) -> TokenStream {
    inputs(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets a struct be stored, as its fields in order, and declares their names and types as its layout.
#[proc_macro_derive(State)]
pub fn derive_state(input: TokenStream) -> TokenStream {
    state(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// The lifetime for which a row borrows from its batch.
fn batch_lifetime(input: &DeriveInput) -> syn::Result<Lifetime> {
    match (input.generics.lifetimes().next(), input.generics.params.len()) {
        (None, 0) => Ok(parse_quote!('batch)),
        (Some(only), 1) => Ok(only.lifetime.clone()),
        _ => Err(Error::new_spanned(&input.generics, "a row may have one lifetime and no other parameter")),
    }
}

fn column_name(field: &syn::Field) -> syn::Result<String> {
    match (field.attrs.iter().find(|attribute| attribute.path().is_ident("column")), &field.ident) {
        (Some(attribute), _) => Ok(attribute.parse_args::<LitStr>()?.value()),
        (None, Some(name)) => Ok(name.unraw().to_string()),
        (None, None) => Err(Error::new_spanned(field, "name this field, or give it #[column(\"name\")]")),
    }
}

fn row(input: &DeriveInput) -> syn::Result<Tokens> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "a row is a struct; for several inputs derive `Inputs`"));
    };
    let (name, batch) = (&input.ident, batch_lifetime(input)?);
    let (_, parameters, _) = input.generics.split_for_impl();
    let forever = input.generics.lifetimes().next().map(|_| quote!(<'static>));
    let columns = data.fields.iter().map(column_name).collect::<syn::Result<Vec<_>>>()?;
    let members: Vec<_> = data.fields.members().collect();
    let count = members.len();
    let indices: Vec<_> = (0..count).collect();
    let specs = data.fields.iter().zip(&columns).map(|(field, column)| {
        let field_type = &field.ty;
        quote_spanned!(field_type.span()=> ::wasmill_sdk::__private::FieldSpec::of::<#field_type>(#column))
    });
    let types = data.fields.iter().map(|field| &field.ty);
    // A `struct` column has at least one field.
    let as_field = (count > 0).then(|| quote! {
        #[automatically_derived]
        impl<#batch> ::wasmill_sdk::Field<#batch> for #name #parameters {
            const TYPE: ::wasmill_sdk::ColumnType =
                ::wasmill_sdk::ColumnType::Struct(&[#((#columns, <#types as ::wasmill_sdk::Field<#batch>>::TYPE)),*]);
            const PARTS: &'static [::wasmill_sdk::__private::FieldSpec] = <Self as ::wasmill_sdk::Row<#batch>>::FIELDS;

            #[inline(always)]
            fn read(column: &::wasmill_sdk::__private::ColumnView<#batch>, row: usize) -> Self {
                Self { #(#members: ::wasmill_sdk::Field::read(&column.part(#indices), row)),* }
            }

            #[inline(always)]
            fn write(&self, column: &mut ::wasmill_sdk::__private::ColumnBuilder, row: usize, keep: bool) {
                if keep {
                    <Self as ::wasmill_sdk::Row<#batch>>::write(self, column.parts(#count), row, true);
                }
            }
        }
    });
    Ok(quote! {
        #as_field

        #[automatically_derived]
        impl<#batch> ::wasmill_sdk::Row<#batch> for #name #parameters {
            type Static = #name #forever;
            type Each<Item> = [Item; #count];
            const FIELDS: &'static [::wasmill_sdk::__private::FieldSpec] = &[#(#specs),*];

            #[inline(always)]
            fn each<Item>(mut make: impl FnMut(usize) -> Item) -> [Item; #count] {
                [#(make(#indices)),*]
            }

            #[inline(always)]
            fn read(columns: &[::wasmill_sdk::__private::ColumnView<#batch>], row: usize) -> Self {
                Self { #(#members: ::wasmill_sdk::Field::read(&columns[#indices], row)),* }
            }

            #[inline(always)]
            fn write(&self, columns: &mut [::wasmill_sdk::__private::ColumnBuilder], row: usize, keep: bool) {
                #(::wasmill_sdk::Field::write(&self.#members, &mut columns[#indices], row, keep);)*
            }
        }
    })
}

fn inputs(input: &DeriveInput) -> syn::Result<Tokens> {
    let Data::Enum(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "`Inputs` is for an enum with a variant for each input"));
    };
    let (name, batch) = (&input.ident, batch_lifetime(input)?);
    let (_, parameters, _) = input.generics.split_for_impl();
    let (mut specs, mut arms) = (Vec::new(), Vec::new());
    for (index, variant) in data.variants.iter().enumerate() {
        let row = match &variant.fields {
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => &fields.unnamed[0].ty,
            _ => return Err(Error::new_spanned(variant, "a variant holds one row, as in `Orders(Order)`")),
        };
        let (variant, input_name) = (&variant.ident, kebab_case(&variant.ident.unraw().to_string()));
        specs.push(quote!((::core::option::Option::Some(#input_name), <#row as ::wasmill_sdk::Row<#batch>>::FIELDS)));
        arms.push(quote!(#index => Self::#variant(::wasmill_sdk::Row::read(columns, row))));
    }
    Ok(quote! {
        #[automatically_derived]
        impl<#batch> ::wasmill_sdk::Inputs<#batch> for #name #parameters {
            type Views = ::std::vec::Vec<::wasmill_sdk::__private::ColumnView<#batch>>;
            const VARIANTS: &'static [::wasmill_sdk::__private::Variant] = &[#(#specs),*];

            fn views(columns: &[::wasmill_sdk::__private::ColumnView<#batch>], _: usize) -> Self::Views {
                columns.to_vec()
            }

            #[inline(always)]
            fn read_variant(variant: usize, columns: &Self::Views, row: usize) -> Self {
                match variant {
                    #(#arms,)*
                    _ => ::core::unreachable!("each input was matched to a variant"),
                }
            }
        }
    })
}

fn kebab_case(camel_case: &str) -> String {
    let mut name = String::new();
    for letter in camel_case.chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

fn state(input: &DeriveInput) -> syn::Result<Tokens> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "`State` is derived for structs; implement it for an enum"));
    };
    let name = &input.ident;
    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::wasmill_sdk::State));
    }
    let (declared, parameters, bounds) = generics.split_for_impl();
    let types = data.fields.iter().map(|field| &field.ty);
    let members: Vec<_> = data.fields.members().collect();
    let kind = if matches!(data.fields, Fields::Named(_)) { "struct" } else { "tuple" };
    let layouts = data.fields.iter().map(|field| {
        let (label, field_type) = (field.ident.as_ref().map(layout_label).unwrap_or_default(), &field.ty);
        quote!(::std::format!("{}{}", #label, _parts.layout::<#field_type>()))
    });
    Ok(quote! {
        #[automatically_derived]
        impl #declared ::wasmill_sdk::State for #name #parameters #bounds {
            const FIXED_BYTES: ::core::option::Option<usize> =
                ::wasmill_sdk::__private::fixed_sum(&[#(<#types as ::wasmill_sdk::State>::FIXED_BYTES),*]);

            #[inline(always)]
            fn encode(&self, out: &mut impl ::wasmill_sdk::Encoder) {
                #(::wasmill_sdk::State::encode(&self.#members, out);)*
            }

            #[inline(always)]
            fn decode(bytes: &mut &[u8]) -> ::core::option::Option<Self> {
                ::core::option::Option::Some(Self { #(#members: ::wasmill_sdk::State::decode(bytes)?),* })
            }

            fn describe_layout(_parts: &mut ::wasmill_sdk::Parts) -> ::std::string::String {
                ::wasmill_sdk::__private::compound(#kind, &[#(#layouts),*])
            }
        }
    })
}

/// What comes before a field's type in a layout. No letter of an identifier needs an escape within quotes.
fn layout_label(field: &syn::Ident) -> String {
    let name = field.unraw().to_string();
    if name.is_ascii() { format!("{name}: ") } else { format!("\"{name}\": ") }
}
